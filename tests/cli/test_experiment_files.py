import json
import subprocess
import sys

import pytest

from dynamictrf import UserError, load_experiment

MODEL = '[model]\nprovider = "openai"\nname = "modèle"\n'


@pytest.mark.parametrize(("plan", "per_task", "k"), [("small", 20, 3), ("paper", 1000, 10)])
def test_init_writes_a_file_that_loads_and_never_overwrites(cli, tmp_path, plan, per_task, k):
    file = tmp_path / "mine.toml"
    assert cli("init", file, "--plan", plan).status == 0
    experiment = load_experiment(file)
    assert (experiment.name, experiment.store) == ("mine", str(tmp_path / "store"))
    assert (experiment.probe.questions.per_task, experiment.probe.k) == (per_task, k)
    assert cli("init", file).status == 2


def test_the_default_sizes_need_no_cap(cli, tmp_path):
    cli("init", tmp_path / "init.toml")
    (tmp_path / "bare.toml").write_text(MODEL, encoding="utf-8")
    for name in ("init.toml", "bare.toml"):
        assert 3000 < json.loads(cli("estimate", tmp_path / name, "--json").out)["calls"] <= 5000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_loads(tmp_path, encoding):
    (tmp_path / "a.toml").write_bytes(MODEL.replace("\n", "\r\n").encode(encoding))
    assert load_experiment(tmp_path / "a.toml").model.name == "modèle"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "model: This setting is required"),
        (MODEL + "temprature = 1", "Did you mean 'temperature'"),
        (MODEL + "[prob]", "Did you mean 'probe'"),
        (MODEL + "k = 3", r"'k' belongs under \[probe\]"),
        (MODEL + "[probe]\nk = 0", r"probe\.k: .* not 0"),
        (MODEL + '[probe]\ntrfs = ["neto"]', "Did you mean 'neato'"),
        (MODEL + "[probe]\nquestions = { nodes = [9, 4] }", r"nodes = \[9, 4\]"),
        (MODEL + "budget_usd = 5", "needs price_in"),
        (MODEL + "budget_usd = nan", "finite"),
        (MODEL + "temperature = 0,7", "line 4.*decimal point"),
        (MODEL + "revision = “b”", "curly quotes"),
        (MODEL + '[schedule]\ncron = "* * * * *"\ntimezone = "Mars"', "time zone"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        load_experiment(tmp_path / "a.toml")


@pytest.mark.parametrize(
    "line",
    [
        'api_key_env = "sk-secret"',
        'api_key = "sk-secret"',
        'api_key_env = "gsk_secret"',
        'api_key_block = "sk-secret"',
        'api_key_env = "secret0123456789abcdefghijklmnop"',
        'base_url = "http://a:sk-secret@b"',
    ],
)
def test_a_key_pasted_into_the_file_is_refused_and_not_repeated(cli, tmp_path, line):
    (tmp_path / "a.toml").write_text(MODEL + line, encoding="utf-8")
    ran = cli("status", tmp_path / "a.toml")
    assert ran.status == 2
    assert "secret" not in ran.err


def test_help_imports_nothing_heavy():
    code = "import sys, dynamictrf.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"prefect", "pandas", "numpy", "networkx", "pydantic", "torch"} & set(loaded)
