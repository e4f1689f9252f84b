import json
import shutil
from pathlib import Path

import pytest

from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.settings import Experiment, load_experiment
from dynamictrf.settings.questions import OWN_TRFS
from dynamictrf.stages.coverage import coverage
from dynamictrf.stages.probing import probe_outcomes, training_outcomes
from dynamictrf.stages.questions import evaluation_sets, probe_questions
from dynamictrf.stages.results import results_table
from tests.support.shared import public_data


def sides(ws):
    [held_out] = evaluation_sets(ws).values()
    return [{question.text for question in side} for side in (probe_questions(ws), held_out)]


def test_one_file_is_split_with_rewordings_together_and_stably(workload):
    probe, held_out = sides(workload.study.ws)
    assert len(probe) + len(held_out) == len(probe | held_out) == 120 and 20 < len(held_out) < 56
    for first, second in zip(workload.rows[::2], workload.rows[1::2], strict=True):
        assert (first[0] in probe) == (second[0] in probe)
    sent = Experiment.model_validate_json(workload.study.experiment.model_dump_json())
    assert sides(Workspace(sent)) == [probe, held_out]
    del workload.rows[:50]
    fewer = sides(workload.save())
    assert fewer[0] < probe and fewer[1] < held_out


def test_the_evaluation_can_take_a_share_or_a_sample_of_its_side(workload):
    assert len(sides(workload.study.set(evaluation={"held_out": 0.8}).ws)[1]) > 80
    assert len(sides(workload.study.set(evaluation={"questions": {"per_task": 7}}).ws)[1]) == 7


def test_two_questions_give_one_to_each_side(workload):
    workload.rows = workload.rows[0:3:2]
    assert list(map(len, sides(workload.save()))) == [1, 1]


def test_an_evaluation_file_on_the_same_graph_holds_out_only_rewordings(workload):
    rows = ["question,answer", "Service 3 is whose?,team_3", "What does service 4 call?,Service 5"]
    (workload.folder / "test.csv").write_text("\n".join(rows))
    ws = workload.study.set(evaluation={"questions": {"file": "test.csv"}}).ws
    left_out = set(probe_questions(ws)) - set(training_outcomes(ws).questions.values())
    assert {question.text for question in left_out} == {row[0] for row in workload.rows[6:8]}


def test_two_files_on_one_graph_read_it_once_and_later_commands_never(workload, capsys):
    workload.triples.append(workload.triples[0])  # Each reading tells of it.
    workload.save()
    (workload.folder / "test.csv").write_text("question,answer\nService 3 is whose?,Team 3")
    workload.study.set(evaluation={"questions": {"file": "test.csv"}})
    for ws in (workload.study.ws, workload.study.ws):
        assert evaluation_sets(ws) and probe_questions(ws)
    assert capsys.readouterr().err.count("Merged 1 repeated row") == 1


def test_a_file_of_built_in_tasks_is_not_split(study, cli):
    cli("questions", "random", "-o", study.file.parent / "q.jsonl", "--per-task", 1)
    study.settings["probe"] = {"questions": {"file": "q.jsonl"}}
    ws = study.set(evaluation=None).ws
    assert (len(probe_questions(ws)), len(evaluation_sets(ws)["random"])) == (7, 63)
    assert len(ws.experiment.probe.trfs) == 8


def test_own_questions_have_their_own_default_trfs(workload):
    assert workload.study.set(probe={"trfs": None}).experiment.probe.trfs == list(OWN_TRFS)


def test_a_corrected_answer_is_graded_again_and_buys_nothing(workload):
    at = next(n for n, row in enumerate(workload.rows) if row[0] in sides(workload.study.ws)[0])
    workload.rows[at][1] = "Team 99; Team 98"
    workload.save()
    assert workload.study.buy()
    assert (probe_outcomes(workload.study.ws).accuracy == 0).sum(axis=None).sum() == 2
    workload.rows[at][1] = workload.truth[workload.rows[at][0]]
    assert (probe_outcomes(workload.save()).accuracy == 1).all(axis=None)
    assert workload.study.buy() == 0


def test_an_edit_of_the_graph_changes_only_the_neighbourhoods_near_it(workload):
    workload.study.questions(select="neighbourhood")
    before = {question.id for question in probe_questions(workload.study.ws)}
    workload.triples.append(("Service 30", "runs on", "Host A"))
    after = probe_questions(workload.save())
    changed = [question for question in after if question.id not in before]
    assert changed == [question for question in after if "Host A" in question.graph.names]
    assert 0 < len(changed) <= 14


def test_the_store_holds_each_name_once(workload):
    ws = workload.study.ws
    made = probe_questions(ws)
    files = (ws.records.local / "questions").glob("*.jsonl")  # the file's rows, and their parts
    assert [file.read_text().count('"Service 7"') for file in files] == [1, 1]
    assert probe_questions(workload.study.ws) == made


def test_estimate_gives_the_share_of_answers_shown_and_prices_the_baseline(workload, cli):
    workload.rows = [*workload.rows[:14], ["What is past service 9?", "Service 40"]]
    workload.rows += [["Is service 1 up?", "yes"], ["Near service 9?", "Service 10; Service 40"]]
    held_out = sides(workload.save())[1]
    found = json.loads(cli("estimate", workload.study.file, "--json").out)
    own = found["own_questions"]
    assert (own["questions"], own["named_answers"], own["inside"]) == (17, 16, 14)
    assert (own["no_graph_calls"], found["evaluation_calls"]) == (len(held_out), 4 * len(held_out))
    assert "87.5% of the named answers" in cli("estimate", workload.study.file).out
    workload.study.set(evaluation={"no_graph": False, "neighbourhood": False})
    assert "(probe" in (text := cli("estimate", workload.study.file).out)
    assert f"evaluation {2 * len(held_out)})" in text and not workload.study.provider.calls


def test_a_run_ends_in_a_verdict_with_a_no_graph_row(workload, cli, prefect):
    label = "<b>a/b</b> 100%"
    rows = [{"question": q, "answer": a, "task": label} for q, a in workload.rows]
    (workload.folder / "q.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ran = cli("run", workload.study.questions(file="q.jsonl").file)
    assert ran.status == 0, ran.err
    assert "no graph" in ran.out and "+100.0 points" in " ".join(ran.out.split())
    ws = workload.study.ws
    results = results_table(ws).query("task == @label").set_index("method")
    assert results["accuracy"][["no graph", "set", "lookup router"]].tolist() == [0, 1, 1]
    assert results["graphs"]["set"] == results["questions"]["set"] / 2
    page = (ws.records.local / "report/report.html").read_text()
    assert "no graph" in page and "<b>a/b</b>" not in page


def cut(file):
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:-1]))


DAMAGE = [cut, Path.unlink, lambda file: file.write_bytes(b""), lambda f: f.write_text('{"ta')]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["jsonl", "json"])
def test_a_damaged_stored_file_is_made_again(workload, damage, suffix):
    del workload.rows[24:]
    ws = workload.save()
    questions = probe_questions(ws)
    files = list((ws.records.local / "questions").glob(f"*.{suffix}"))
    whole = [file.read_bytes() for file in files]
    for file in files:
        damage(file)
    assert probe_questions(workload.study.ws) == questions
    assert [file.read_bytes() for file in files] == whole and len(files) == 2


@pytest.mark.parametrize("damage", DAMAGE)
def test_so_is_one_of_the_first_release(tmp_path, damage):
    shutil.copytree(Path(__file__).parents[1] / "storage/format-1", tmp_path, dirs_exist_ok=True)
    files = list((tmp_path / "store/experiments/kept/questions").iterdir())

    def ids(file):
        return [json.loads(line)["id"] for line in file.read_text().splitlines()]

    stored = sorted(map(ids, files))
    for file in files:
        damage(file)
    ws = Workspace(load_experiment(tmp_path / "kept.toml"))
    sets = [probe_questions(ws), *evaluation_sets(ws).values()]
    assert sorted([q.id for q in group] for group in sets) == stored == sorted(map(ids, files))


def test_a_damaged_file_that_cannot_be_made_the_same_is_named(study):
    probe_questions(study.ws)
    [file] = (study.ws.records.local / "questions").glob("*.jsonl")
    record = file.with_suffix(".json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"ids": "of another generator"}))
    cut(file)
    with pytest.raises(UserError, match=f"{file.name} is missing or damaged"):
        probe_questions(study.ws)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"per_task": 10**9}, "at most 100,000"),
        ({"hops": 99}, "hops"),
        ({"read": {"direct": True}}, "Did you mean 'directed'"),
        ({"read": {"directed": "yes"}}, "true or false"),
        ({"file": None}, "graph is for your own questions"),
    ],
)
def test_bad_settings_are_refused_at_once(workload, keys, message):
    with pytest.raises(UserError, match=message):
        load_experiment(workload.study.questions(**keys).file)


def test_init_goes_from_the_example_to_an_estimate(cli, tmp_path):
    example, file = Path(__file__).parents[2] / "examples/own", tmp_path / "new/acme.toml"
    flags = "--questions", example / "questions.csv", "--graph", example / "services.csv"
    assert cli("init", file, *flags, "--model", 'acme "2"').status == 0
    assert load_experiment(file).model.name == 'acme "2"'
    found = json.loads(cli("estimate", file, "--json").out)
    assert found["own_questions"]["inside"] == found["own_questions"]["questions"] == 315
    assert found["calls"] < 5000  # so it runs without a cap
    assert load_experiment(example / "services.toml").probe.questions.graph == str(flags[3])


def test_a_graph_too_large_to_draw_is_sent_as_text_and_counted(workload, cli):
    workload.triples += [("Service 0", "has", f"Part {n}") for n in range(60)]
    workload.rows = [["What has service 0?", "Part 1"], ["Who owns service 30?", "Team 6"]]
    workload.save()
    ws = workload.study.set(probe={"trfs": ["dot"]}).ws
    questions = [*probe_questions(ws), *evaluation_sets(ws)["held out"]]
    small, large = sorted(questions, key=lambda question: question.nodes)
    assert ws.presenter.prompt(small, "dot").picture
    assert ws.presenter.prompt(large, "dot") == ws.presenter.prompt(large, "triples")
    assert "For 1 question, a picture's TRF sends" in cli("estimate", workload.study.file).out


@pytest.mark.slow
def test_pathquestions_answers_are_shown_and_its_rewordings_stay_together(study):
    folder, paths, rows = public_data("pathquestion"), {}, []
    for line in (folder / "PQ-2H.txt").read_text().splitlines():
        text, answer, paths[text] = line.split("\t")
        answers = answer[answer.index("(") + 1 : -2].split("/")
        rows.append(json.dumps({"question": text, "answer": answers}))
    (study.file.parent / "pq.jsonl").write_text("\n".join(rows))
    study.settings["probe"] = {"questions": {"file": "pq.jsonl", "hops": 2}}
    ws = study.questions(graph=str(folder / "2H-kb.txt")).set(evaluation=None).ws
    found = coverage([*probe_questions(ws), *evaluation_sets(ws)["held out"]], [])
    assert found["inside"] >= 0.99 * len(rows)
    probe, held_out = ({paths[text] for text in side} for side in sides(ws))
    assert not probe & held_out
