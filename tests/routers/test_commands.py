import gzip
import json
import subprocess
import sys

import pandas as pd
import pytest

from dynamictrf.question import Question, SmallGraph
from dynamictrf.readers.outcome_files import read_outcomes
from tests.support import planted
from tests.support.shared import public_data

ROWS = planted.outcome_rows(planted.questions(60), planted.trade_off, k=3)
ROW = {"task": "any name", "nodes": 2, "edges": [[0, 1], [1, 1]], "trf": "a", "correct": True}


@pytest.fixture
def asked(tmp_path):
    rows = [question.to_row() for question in planted.questions(2, seed=1)]
    return planted.write_rows(tmp_path / "questions.jsonl", rows)


@pytest.fixture
def fit(cli, tmp_path):
    def run(*options, rows=ROWS, kind="outcome"):
        file = planted.write_rows(tmp_path / "outcomes.jsonl", rows)
        ran = cli("fit", file, "--kind", kind, "--out", tmp_path / kind, *options)
        assert (ran.status, ran.out) == (0, ""), ran.err
        return tmp_path / kind

    return run


def lines(ran):
    assert ran.status == 0, ran.err
    return [json.loads(line, parse_constant=pytest.fail) for line in ran.out.splitlines()]


@pytest.mark.parametrize(
    ("options", "best"),
    [([], "careful"), (["--alpha", 0.5], "guess"), (["--token-budget", 100], "brief")],
)
def test_route_prints_a_trf_and_its_scores_for_each_question(cli, fit, asked, options, best):
    routed = lines(cli("route", fit(), asked, *options))
    assert [line["trf"] for line in routed] == [best] * 4
    assert all(set(line) == {"trf", "scores"} and len(line["scores"]) == 3 for line in routed)


@pytest.mark.parametrize("kind", ["lookup", "outcome"])
def test_fit_counts_the_input_in_the_bill_and_gre_does_not(cli, fit, asked, kind):
    rows = planted.outcome_rows(planted.questions(9), lambda q: {"dot": (1, 8), "set": (1, 12)})
    rows = [row | {"input_tokens": 900 if row["trf"] == "dot" else 200} for row in rows]

    for options, best in ([], "set"), (["--alpha", 0.5], "dot"):
        routed = lines(cli("route", fit(*options, rows=rows, kind=kind), asked))
        assert {line["trf"] for line in routed} == {best}


def test_explain_gives_predictions_and_the_floor_removes_a_score(cli, fit, asked):
    first, *_ = lines(cli("route", fit("--min-accuracy", 0.65), asked, "--explain"))
    assert set(first["scores"]) == {"brief", "careful"}
    assert first["predicted"]["guess"] == pytest.approx({"accuracy": 0.5, "tokens": 4}, abs=0.1)


def test_route_warns_of_what_it_cannot_vouch_for(cli, fit, tmp_path):
    odd = planted.write_rows(
        tmp_path / "odd.jsonl", [Question("cycles", SmallGraph(900, ())).to_row()]
    )
    ran = cli("route", fit(), odd, "--token-budget", 1)
    for doubt in ("never saw the task 'cycles'", "nodes 900", "No TRF fits the budget"):
        assert doubt in lines(ran)[0]["warning"]
    assert "1 question got a warning" in ran.err


def test_the_outcome_router_routes_without_the_heavy_libraries(fit, asked):
    script = (
        "import atexit, sys; from dynamictrf.cli.main import main\n"
        "heavy = {'torch', 'transformers', 'sklearn', 'scipy', 'prefect'}\n"
        "atexit.register(lambda: print(sorted(heavy & set(sys.modules)))); main()"
    )
    command = [sys.executable, "-c", script, "route", fit(), asked]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.splitlines()[4:] == ["[]"]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("lookup", ["--explain"], "--kind outcome"),
        ("lookup", ["--token-budget", 9], "--kind outcome"),
        ("outcome", ["--token-budget", 9], "without token counts"),
        ("outcome", ["--token-budget", 0], "--token-budget is 0"),
        ("outcome", ["--alpha", -1], "--alpha is -1"),
        ("outcome", ["--alpha", "nan"], "--alpha is nan"),
        ("outcome", ["--alpha", 1, "--token-budget", 9], "Give one"),
    ],
)
def test_route_refuses_what_it_cannot_do(cli, fit, asked, kind, options, message):
    ran = cli("route", fit(kind=kind, rows=[ROW]), asked, *options)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err


def test_route_says_when_a_folder_holds_no_router(cli, asked, tmp_path):
    ran = cli("route", tmp_path, asked)
    assert ran.status == 2
    assert "has no router.json" in ran.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"correct": 85}, "line 2: `correct` is 85"),
        ({"correct": "maybe"}, 'line 2: `correct` is "maybe"'),
        ({"correct": None}, "line 2: `correct` is missing"),
        ({"trf": " "}, "line 2: `trf`"),
        ({"tokens": -1}, "line 2: `tokens` is -1"),
        ({"tokens": "1,234"}, 'line 2: `tokens` is "1,234"'),
        ({"edges": [[0, 2]]}, "line 2: There is an edge [0, 2]"),
        ({"trf": "b", "tokens": 5}, "none for the TRF 'a' on the task 'any name'"),
    ],
)
def test_fit_names_the_bad_row(cli, tmp_path, change, message):
    file = planted.write_rows(tmp_path / "outcomes.jsonl", [ROW, ROW | change])
    ran = cli("fit", file, "--kind", "lookup", "--out", tmp_path / "router")
    assert ran.status == 2
    assert message in ran.err
    assert not (tmp_path / "router").exists()


@pytest.mark.parametrize("name", ["o.jsonl", "o.jsonl.gz", "o.csv", "o.parquet"])
def test_every_format_gives_the_same_samples(tmp_path, name):
    rows = [ROW | {"correct": 0.5, "tokens": 10}, ROW | {"correct": 1, "tokens": None}]
    frame, file = pd.DataFrame(rows), tmp_path / name
    if name == "o.csv":
        frame.to_csv(file, index=False)
    elif name == "o.parquet":
        frame.to_parquet(file)
    else:
        text = planted.write_rows(file, rows).read_bytes()
        file.write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    questions, samples, trfs = read_outcomes(file)
    assert (list(questions.values()), trfs) == (
        [Question("any name", SmallGraph(2, ((0, 1), (1, 1))))],
        ["a"],
    )
    assert samples[["correct", "tokens"]].to_numpy().tolist() == [[0.5, 10], [1, 10]]


def test_half_a_character_in_a_label_becomes_a_question_mark(tmp_path):
    (file := tmp_path / "o.jsonl").write_text(
        json.dumps(ROW | {"trf": "a\ud800", "task": "\ud800"})
    )
    questions, _, trfs = read_outcomes(file)
    assert (trfs, [question.task for question in questions.values()]) == (["a?"], ["?"])


def test_labels_that_look_alike_are_merged_or_pointed_out(tmp_path, capsys):
    rows = [ROW | {"trf": trf} for trf in ("caf\u00e9", "cafe\u0301", "Caf\u00e9")]
    assert read_outcomes(planted.write_rows(tmp_path / "o.jsonl", rows)).trfs == ["café", "Café"]
    assert "'café' and 'Café' count as two TRFs" in capsys.readouterr().err


def test_a_real_models_outcomes_are_fitted_and_routed(cli, tmp_path):
    file = public_data("outcomes-qwen2.5-vl-7b.jsonl.gz")
    fitted = cli("fit", file, "--kind", "outcome", "--alpha", 0.5, "--out", tmp_path)
    assert "no token counts" in fitted.err
    routed = lines(cli("route", tmp_path, file))
    assert len(routed) == 6300
    assert {line["trf"] for line in routed} == {"image", "text", "both"}
