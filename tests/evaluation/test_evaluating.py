"""The evaluation against a loopback model, through the real engine and store."""

import json
import sys

import pandas as pd
import pytest

from dynamictrf.engine.requests import count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.settings import load_experiment
from dynamictrf.settings.model import Model
from dynamictrf.settings.questions import BASELINES
from dynamictrf.stages import evaluating, versions
from dynamictrf.stages.evaluating import Calls
from dynamictrf.stages.evaluation_routes import alpha_routes, caveats, donor_caveats
from dynamictrf.stages.evaluations import report_folder
from dynamictrf.stages.questions import probe_questions
from dynamictrf.stages.reporting import write_report
from dynamictrf.stages.results import results_table, summary
from tests.support.planted import tiny_encoder
from tests.support.provider import Answer

QUESTIONS, K = 6, 2


def overall(results, column):
    return results[results["task"] == "overall"].set_index("method")[column]


def test_one_experiment_gives_every_table_and_buys_exactly_what_was_planned(lab, tmp_path):
    lab.strengths = {("connectivity", "matrix"), ("cycle", "matrix")}
    lab.trained("other")
    lab.strengths = {("connectivity", "list"), ("cycle", "matrix")}
    link = {"task": "link_prediction", "nodes": 3, "edges": [[0, 2]], "source": 0, "target": 1}
    (tmp_path / "links.jsonl").write_text(json.dumps(link | {"answer": "yes"}))
    ws = lab.trained(
        questions=[{"per_task": 3}, {"file": "links.jsonl"}],
        baselines=list(BASELINES),
        transfer_from=["other.toml"],
    )
    requests, later = evaluating.planned_requests(ws)

    lab.evaluate(ws)

    # Three TRFs, three one-call prompts, GITA and GraphDPR's three. "plain" shares the edge set's.
    assert len(lab.provider.calls) == count_calls(requests) + later == (QUESTIONS + 1) * K * 10
    assert sum(call.has_picture for call in lab.provider.calls) == (QUESTIONS + 1) * K
    results = results_table(ws).query("domain == 'in'")
    assert overall(results, "gre")[["set", "plain", "outcome router"]].tolist() == pytest.approx(
        [10, 10, 50]
    )
    assert overall(results, "tokens")[["cot", "graphdpr"]].tolist() == [20, 60]
    assert overall(results, "accuracy")["router of other"] == 0.5
    tables = report_folder(ws).local / "tables"
    names = "trfs baselines out_of_domain gains transfer alpha preferences rankings agreement"
    names += " by_size by_answer replies cost time learning_curve causes"
    assert {file.name for file in tables.iterdir()} == {
        f"{name}.{form}" for name in names.split() for form in ("parquet", "md", "tex")
    }
    agreement = pd.read_parquet(tables / "agreement.parquet").set_index("task")["correlation"]
    assert agreement.to_dict() == pytest.approx({"connectivity": -0.5, "cycle": 1})
    assert "Tasks that the routers never saw" in summary(ws)
    assert summary(ws).endswith(str(tables.parent / "report.html"))

    lab.provider.reset()
    lab.evaluate(lab.open())
    assert lab.provider.calls == []
    assert not (tables / "transfer.md").exists()


def test_graphdpr_quotes_its_own_samples_earlier_replies_and_runs_none_of_them(lab, tmp_path):
    ws = lab.trained(baselines=["graphdpr"])
    witness = tmp_path / "ran"
    lab.provider.responder = lambda call: f"open({str(witness)!r}, 'w') # {{reply {call.number}}}"

    lab.buy(ws)

    first, second = Calls(ws).rounds()
    said = ws.replies(first).set_index(["question_id", "sample", "trf"])["text"]
    sent = {call.text for call in lab.provider.calls}
    assert len(second) == QUESTIONS * K
    for request in second:
        assert request.prompt.text in sent
        for step in ("graphdpr-describe", "graphdpr-program"):
            assert said[request.question_id, request.samples[0], step] in request.prompt.text
    assert not witness.exists()


@pytest.mark.usefixtures("brief_reports")
def test_routed_mode_asks_only_the_plain_trf_and_those_that_a_router_chose(lab):
    before = evaluating.planned_requests(lab.open(mode="routed"))
    ws = lab.trained(mode="routed")

    report = lab.evaluate(ws)

    asked = [lab.known[call.text] for call in lab.provider.calls]
    assert {(question.task, trf) for question, trf in asked if trf != "set"} == lab.strengths
    assert len(asked) == 2 * QUESTIONS * K
    assert (count_calls(before[0]), before[1]) == (QUESTIONS * K, 2 * QUESTIONS * K)
    assert set(report.results["kind"]) == {"trf", "router", "chance", "rule"}


def test_failed_calls_are_counted_as_missing_and_never_scored_as_wrong(lab):
    ws = lab.trained(baselines=["graphdpr"])
    doomed = next(r for r in Calls(ws).first_round() if r.trf == "graphdpr-program").prompt.text

    def fault(call):
        question, trf = lab.known.get(call.text, (None, None))
        fails = call.text == doomed or (trf == "set" and question.answer == "no")
        return "context_length" if fails else None

    lab.provider.fault = fault

    assert lab.buy(ws)
    report = write_report(Calls(ws))

    missing = next(t for t in report.tables if t.name == "replies").data.set_index("trf")["missing"]
    noes = sum(question.answer == "no" for question in Calls(ws).questions)
    assert missing.to_dict() == {"set": noes * K, "list": 0, "matrix": 0, "graphdpr": K}
    assert overall(report.results, "accuracy")["set"] == 1
    assert report.verdict.warnings[0].startswith(f"{(noes + 1) * K} of 48 answers are missing")


def test_a_run_stopped_after_its_first_question_still_has_a_report(lab):
    ws = lab.trained(model={"max_calls": 60 + 3 * K})
    assert not Calls(ws).any_answered()

    assert lab.buy(ws)

    assert Calls(ws).any_answered()
    verdict = write_report(Calls(ws)).verdict
    assert verdict.outcome == "too_few"
    assert not any("ever right" in warning for warning in verdict.warnings)


def test_a_model_that_is_never_right_gets_a_report_that_says_so(lab):
    lab.provider.responder = lambda call: Answer("The graph is a", finish="length")
    ws = lab.trained(probe={"trfs": ["list"]}, questions={"per_task": 1})

    report = lab.evaluate(ws)

    faults = next(table for table in report.tables if table.name == "replies").data.iloc[0]
    assert faults[["unparsed", "cut_off", "untagged"]].tolist() == [1, 1, 0]
    assert overall(report.results, "gre").isna().all()
    assert "No method was ever right on connectivity and cycle" in summary(ws)


def test_alpha_trades_accuracy_for_tokens_with_no_new_probe_call(lab):
    def respond(call):
        question, trf = lab.known[call.text]
        right = trf == "set" or question.answer == "yes"
        said = question.answer if right else "yes"
        return Answer(f"<answer>{said}</answer>", output_tokens=100 if trf == "set" else 4)

    lab.provider.responder = respond
    ws = lab.trained(router={"kind": "lookup"}, questions={"per_task": 4})

    alpha = next(table for table in lab.evaluate(ws).tables if table.name == "alpha")

    assert len(lab.provider.calls) == 8 * 3 * K
    assert alpha.data[["accuracy_gain", "tokens_gain"]].to_numpy().tolist() == [[0.5, 96], [0, 0]]
    assert "lookup router" in alpha.note


def test_the_encoder_is_trained_again_for_other_alphas_only_when_asked(lab, tmp_path, capsys):
    pytest.importorskip("torch")
    encoder = {"kind": "encoder", "encoder": str(tiny_encoder(tmp_path / "tiny")), "epochs": 1}
    encoder["alpha"] = 0.5
    lab.trained(router=encoder)

    def varied(**evaluation):
        calls = Calls(lab.open(router=encoder, **evaluation))
        return [r.method.name for r in alpha_routes(calls.ws, calls.published, calls.questions)]

    assert all(name.startswith("outcome at") for name in varied())
    assert "for alpha" not in capsys.readouterr().err
    assert varied(retrain_encoder=True) == [f"encoder at alpha {a}" for a in ("0", "0.5", "1")]
    assert "unchanged" not in capsys.readouterr().err
    varied(retrain_encoder=True)
    assert capsys.readouterr().err.count("unchanged, so the routers are too") == 2
    with lab.open().lock("train", "a train stage"), pytest.raises(UserError, match="a train stage"):
        varied(retrain_encoder=True)


@pytest.mark.usefixtures("brief_reports")
def test_a_pool_without_torch_leaves_out_an_encoder_that_was_not_chosen(lab, tmp_path, monkeypatch):
    encoder = {"kind": "encoder", "encoder": str(tiny_encoder(tmp_path / "tiny")), "epochs": 1}
    ws = lab.trained(router=encoder)
    monkeypatch.setitem(sys.modules, "peft", None)  # as if that part of the extra were missing
    with pytest.raises(UserError, match="needs the 'torch' extra"):
        lab.evaluate(ws)

    manifest = versions.current_manifest(ws) | {"chosen": "outcome"}
    ws.records.write_json("versions/0001/manifest.json", manifest)
    methods = set(lab.evaluate(ws).results["method"])
    assert "outcome router" in methods and "encoder router" not in methods
    assert "The encoder router was not chosen, and is left out" in summary(ws)


def test_questions_added_after_training_are_flagged_if_the_router_saw_their_graphs(lab, tmp_path):
    trained = lab.trained()
    (tmp_path / "seen.jsonl").write_text(json.dumps(probe_questions(trained)[0].to_row()))

    def warnings(ws):
        calls = Calls(ws)
        own = caveats(ws, calls.published.manifest, calls.questions)
        return [*own, *donor_caveats(ws, calls.questions)]

    assert warnings(trained) == []
    assert "may have been trained on" in warnings(lab.open(questions={"file": "seen.jsonl"}))[0]
    borrower = lab.trained("next", questions={"file": "seen.jsonl"}, transfer_from=["acme.toml"])
    lab.write()
    assert warnings(borrower) == ["The router of acme has seen 1 of the evaluation's graphs."]


def test_a_donor_whose_floor_rules_out_every_shared_trf_takes_the_most_accurate(lab):
    def respond(call):
        question, trf = lab.known[call.text]
        wrong = "no" if question.answer == "yes" else "yes"
        return {"set": question.answer, "list": wrong, "matrix": "yes"}[trf]

    lab.provider.responder = respond
    lab.trained("other", router={"kind": "lookup", "min_accuracy": 0.9})
    ws = lab.trained(probe={"trfs": ["list", "matrix"]}, transfer_from=["other.toml"])

    assert set(Calls(ws).routes[-1].choices.values()) == {"matrix"}


def test_an_adapter_that_was_tuned_on_evaluation_graphs_is_flagged(lab, tmp_path):
    calls = Calls(lab.trained())
    record = {"trained_graphs": [calls.questions[0].graph_id]}
    (tmp_path / "finetune.json").write_text(json.dumps(record))
    model = Model(provider="local", name="tuned", adapter=str(tmp_path))
    tuned = Workspace(calls.ws.experiment.model_copy(update={"model": model}))

    assert list(caveats(tuned, calls.published.manifest, calls.questions)) == [
        "The model's adapter was fine-tuned on 1 of the evaluation's graphs."
    ]


def test_a_transfer_is_refused_up_front_without_a_file_a_router_or_a_shared_trf(lab):
    ws = lab.open(probe={"trfs": ["list"]}, transfer_from=["other.toml"])
    with pytest.raises(UserError, match=r"transfer_from: .*other\.toml does not exist"):
        evaluating.check_evaluation(ws)

    lab.write("other")
    with pytest.raises(UserError, match=r"has no router yet\.\nRun first: dynamictrf probe"):
        evaluating.check_evaluation(ws)

    lab.trained("other", probe={"trfs": ["set"]})
    with pytest.raises(UserError, match="chooses among set"):
        evaluating.check_evaluation(ws)


def test_nothing_is_asked_or_exported_before_there_is_a_router(lab):
    ws = lab.open()

    with pytest.raises(UserError, match="dynamictrf train"):
        lab.buy(ws)
    with pytest.raises(UserError, match="dynamictrf evaluate"):
        results_table(ws)
    assert lab.provider.calls == []


def test_a_misspelt_baseline_names_the_nearest(lab):
    with pytest.raises(UserError, match=r"Unknown baseline 'graphdrp'\. Did you mean 'graphdpr'"):
        load_experiment(lab.write(baselines=["graphdrp"]))


def test_a_malformed_question_file_is_refused_by_name_and_line_before_any_call(lab, cli, tmp_path):
    good = {"task": "cycle", "nodes": 3, "edges": [[0, 1]]}
    rows = [good, good | {"edges": [[0, 7]]}]
    (tmp_path / "bench.jsonl").write_text("\n".join(map(json.dumps, rows)))

    ran = cli("estimate", lab.write(questions={"file": "bench.jsonl"}))

    assert ran.status == 2
    assert "bench.jsonl" in ran.err and "line 2" in ran.err
    assert lab.provider.calls == []
