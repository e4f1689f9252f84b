import pytest

from dynamictrf.errors import UserError
from dynamictrf.gita.settings import Build, Finetune, SampleChoice, settings_from
from dynamictrf.settings.router import RouterSettings

HUGE = 10**30
NEEDED = {Build: {"questions": "q.jsonl", "out": "out"}, Finetune: {"data": "data", "out": "out"}}


@pytest.mark.parametrize("table", [Build, SampleChoice, Finetune, RouterSettings])
def test_every_number_of_a_table_has_a_stated_limit_and_is_no_boolean(table):
    numbers = (int, float, int | None, float | None)
    names = [name for name, field in table.model_fields.items() if field.annotation in numbers]
    assert names
    for name in names:
        for value, said in (HUGE, "(at most|less than( or equal to)?) \\d"), (True, ""):
            with pytest.raises(UserError, match=f"{name}: .*{said}"):
                settings_from(table, **NEEDED.get(table, {}), **{name: value})


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        ({"probe": {"k": 10_000_000}}, "probe.k: It can be at most 1,000."),
        ({"evaluation": {"k": 10_000_000}}, "evaluation.k: It can be at most 1,000."),
        ({"probe": {"questions": {"per_task": 10**9}}}, "per_task: It can be at most 100,000."),
        ({"evaluation": {"questions": {"per_task": 10**9}}}, "It can be at most 100,000."),
        ({"probe": {"questions": {"nodes": [3, HUGE]}}}, "between 3 and"),
        ({"model": {"max_tokens": HUGE}}, "model.max_tokens: It can be at most 10,000,000."),
        ({"model": {"budget_usd": True}}, "model.budget_usd: It takes a number"),
    ],
)
def test_a_setting_past_its_limit_is_refused(study, cli, tables, said):
    ran = cli("estimate", study.set(**tables).file)
    assert (ran.status, said in ran.err) == (2, True), ran.err


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("questions random -o q.jsonl --per-task", "100000"),
        ("questions random -o q.jsonl --nodes 3", "between 3 and"),
        ("fit outcomes.csv -o router --epochs", "at most 10,000"),
        ("fit outcomes.csv -o router --max-length", "at most 1,000,000"),
        ("route router q.jsonl --alpha", "at most 100"),
        ("gitqa build q.jsonl -o data --draw-timeout", "at most 86,400"),
        ("gitqa finetune data -o adapter --steps", "at most 10,000,000"),
        ("gitqa evaluate data acme.toml --per-task", "at most 100,000"),
        ("questions links roads.csv -o q.jsonl --count", "1000000000"),
        ("estimate acme.toml --pilot", "1000000000"),
    ],
)
def test_a_flag_past_its_limit_is_refused(study, cli, monkeypatch, command, said):
    monkeypatch.chdir(study.file.parent)
    (study.file.parent / "roads.csv").write_text("".join(f"{n},{n // 2}\n" for n in range(1, 40)))
    ran = cli(*command.split(), HUGE)
    assert (ran.status, said in ran.err) == (2, True), ran.err
