"""The verdict on selection, the report's misses and `export answers`, on a model that reads."""

import csv
import json
import re

import pandas as pd
import pytest

from dynamictrf import ask_many
from dynamictrf.stages.evaluations import report_folder
from dynamictrf.stages.results import summary
from tests.support.provider import Answer
from tests.support.skilled import evaluate, run, train
from tests.support.study import PRICES

FORMULA = "=1+1 <script>alert(1)</script> | \\end{table}"


@pytest.fixture
def reader(workload):
    """A workload whose model is right exactly when its prompt has the answer."""

    def respond(call):
        truth = next(workload.truth[text] for text in workload.truth if text in call.text)
        seen = re.search(rf"{truth}\b", call.text)
        return Answer(f"<answer>{truth if seen else 'Service 0'}</answer>", 5)

    workload.study.provider.responder = respond
    workload.study.set(model=PRICES, probe={"trfs": ["triples"]}, evaluation={"held_out": 0.5})
    return workload


def ask_instead(workload, text, answer):
    workload.rows = [[text.format(n), answer(n)] for n in range(55)]
    workload.truth = dict(workload.rows)
    workload.save()
    return workload.study


def three_steps(workload):
    text = "Who owns the service called by the service that service {} calls?"
    workload.triples = [
        (head, relation, f"Team {head.split()[1]}" if relation == "owned by" else tail)
        for head, relation, tail in workload.triples
    ]
    return ask_instead(workload, text, lambda n: f"Team {n + 2}")


def table(study, name):
    return pd.read_parquet(report_folder(study.ws).local / f"tables/{name}.parquet")


@pytest.mark.usefixtures("brief_reports")
def test_the_first_screen_says_what_selection_saved(reader):
    study = reader.study
    verdict = run(study)
    gain = verdict.selection_gain
    assert (verdict.headline, verdict.against) == ("A clear saving", "neighbourhood")
    assert gain["accuracy"]["value"] == 0 and not verdict.misses and not verdict.causes
    [row] = verdict.tasks
    saved = row["usd_per_1000"] - row["usd_per_1000_before"]
    assert gain["usd_per_1000"]["value"] == pytest.approx(saved)
    assert gain["usd_per_1000"]["low"] <= saved <= gain["usd_per_1000"]["high"] < 0
    assert re.search(r"accuracy \+?0.0 points .* cost -\$", verdict.selection)
    assert verdict.selection in " ".join(summary(study.ws).split())
    assert verdict.selection.partition(": ")[2] in (
        report_folder(study.ws).read("report.html").decode()
    )


def test_selection_that_reaches_further_is_a_gain_and_its_chart_costs_no_call(reader, capsys):
    reader.triples.append(reader.triples[0])  # Each reading of the graph tells of it.
    study = three_steps(reader).questions(max_edges=24)
    verdict = run(study)
    assert verdict.headline == "A clear gain" and verdict.selection_gain["accuracy"]["low"] > 0.5
    causes = table(study, "causes").set_index("method")
    assert causes.loc["neighbourhood", "answer not shown"] == causes.loc["neighbourhood", "answers"]
    shown = table(study, "shown").set_index(["selection", "scale"])["shown"]
    assert (shown["learned", 1], shown["neighbourhood"].max()) == (1, 0)
    assert shown["learned", 1 / 32] == 0  # Three steps do not fit in two edges.

    study.provider.reset()
    capsys.readouterr()
    assert evaluate(study) == verdict
    assert not study.provider.calls and "Merged" not in capsys.readouterr().err


@pytest.mark.usefixtures("brief_reports")
def test_answers_beyond_the_neighbourhood_are_not_blamed_on_the_model(reader):
    verdict = run(three_steps(reader).questions(select="neighbourhood", max_edges=24))
    assert list(verdict.misses) == ["answer not shown"] and not verdict.selection
    assert 'Set select = "learned"' in verdict.causes
    assert verdict.tasks[0]["finding"] == "answers not shown"
    assert not any("chance" in warning for warning in verdict.warnings)


@pytest.mark.usefixtures("brief_reports")
def test_the_advice_gives_limits_that_do_show_the_answers(reader):
    text = "Which services does team {} own?"
    reader.triples = [(f"Service {n}", "owned by", f"Team {n % 55}") for n in range(330)]
    study = ask_instead(
        reader, text, lambda n: "; ".join(f"Service {m}" for m in range(n, 330, 55))
    )
    verdict = run(study.questions(max_edges=3))
    assert list(verdict.misses) == ["answer not shown"]
    assert "With max_edges = 12 and context_tokens = 6000, 100% of" in verdict.causes
    assert "a count or a list was asked of a cut graph" in verdict.causes


@pytest.mark.usefixtures("brief_reports")
@pytest.mark.parametrize(("max_edges", "cause"), [(10, "the model"), (4, "answer not shown")])
def test_a_missed_count_is_the_models_if_each_counted_edge_was_shown(reader, max_edges, cause):
    reader.triples = [(f"Service {n}", "owned by", f"Team {n % 55}") for n in range(330)]
    reader.triples += [(f"Service {n}", "calls", f"Service {(n + 1) % 330}") for n in range(330)]
    study = ask_instead(reader, "How many services does team {} own?", lambda _: "6")
    study.provider.responder = lambda call: Answer("<answer>5</answer>", 5)
    run(study.questions(max_edges=max_edges))
    causes = table(study, "causes").set_index("method").loc[["triples", "neighbourhood"]]
    assert causes[cause].tolist() == causes["answers"].tolist()

    row = {"question": reader.rows[0][0], "answer": 6}
    [answer] = ask_many(reader.folder / "map.csv", [row], study.file)
    assert (answer.complete, answer.correct) == (False, False if cause == "the model" else None)


@pytest.mark.usefixtures("brief_reports")
def test_export_has_every_answer_and_the_report_keeps_replies_as_text(reader, cli, tmp_path):
    study, reads = reader.study, reader.study.provider.responder
    study.provider.responder = lambda call: FORMULA if "Who owns" in call.text else reads(call)
    out = tmp_path / "answers.csv"
    train(study)
    early = cli("export", study.file, "answers", out)
    assert early.status == 2 and "dynamictrf evaluate" in early.err and not out.exists()
    study.provider.reset()
    verdict = evaluate(study)
    sent = {call.text for call in study.provider.calls}

    assert cli("export", study.file, "answers", out).status == 0
    with out.open(encoding="utf-8-sig", newline="") as file:
        rows = pd.DataFrame(csv.DictReader(file))
    assert set(rows["prompt"]) == sent and len(study.provider.calls) == len(sent)
    assert set(rows["trf"]) == {"triples", "neighbourhood", "no graph"}
    assert (rows["known_answer"] == rows["question"].map(reader.truth)).all()
    assert ((rows["cause"] == "") == (rows["correct"] == "True")).all()
    missed = rows.query("served == 'True' and cause != ''")
    assert missed["cause"].value_counts().to_dict() == verdict.misses
    assert set(missed["reply"]) == {f"'{FORMULA}"}

    assert set(table(study, "misses")["question"]) == set(missed["question"])
    folder = report_folder(study.ws)
    page = folder.read("report.html").decode()
    assert "<script" not in page and page.count("&lt;script&gt;") >= len(missed)
    assert FORMULA not in folder.read("tables/misses.md").decode()
    assert folder.read("tables/misses.tex").decode().count("\\end{table}") <= 1
    assert "script" not in json.dumps(folder.read_json("verdict.json"))

    questions = reader.folder / "q.csv"
    before = questions.read_bytes()
    refused = cli("export", study.file, "answers", questions)
    assert "which is an input" in refused.err and questions.read_bytes() == before


@pytest.mark.usefixtures("brief_reports")
def test_a_model_that_misreads_is_advised_the_direct_route_which_buys_nothing(reader):
    study = reader.study
    study.provider.responder = lambda call: Answer("<answer>Vicky</answer>", 5)
    verdict = run(study)
    assert next(iter(verdict.misses)) == "the model" and 'add "direct"' in verdict.causes

    study.provider.reset()
    study.set(probe={"trfs": ["triples", "direct"]})
    mended = run(study)
    assert sum(mended.misses.values()) < sum(verdict.misses.values()) / 2
    assert 'add "direct"' not in mended.causes and not study.provider.calls
