"""Setting bad replies aside."""

from datetime import datetime, timedelta

import pandas as pd
import pytest

from dynamictrf.stages.probing import probe_outcomes, probe_requests
from dynamictrf.storage.journal import JournalName
from tests.engine.test_asks import ask_all
from tests.support.provider import Answer
from tests.support.study import PRICES


def test_interrupted_replies_are_kept_counted_and_asked_again(study, provider, cli, tmp_path):
    provider.responder = lambda call: "So the" if call.number in (1, 20) else "<answer>no</answer>"
    study.set(model=PRICES).buy()
    spent, graded = study.ws.spent(), probe_outcomes(study.ws).samples.sum()
    shown = cli("set-aside", study.file, "--no-answer", "--dry-run")
    assert "One ends: 'So the'" in shown.out and "Would set aside 2 replies" in shown.out
    assert len(study.replies()) == 24

    assert "Set aside 2 replies" in cli("set-aside", study.file, "--no-answer").out
    assert list(pd.read_parquet(tmp_path / "store" / "set-aside")["text"]) == ["So the"] * 2
    assert len(pd.read_parquet(tmp_path / "store" / "replies")) == 22
    assert probe_outcomes(study.ws).samples.sum().sum() == graded.sum() - 2
    assert study.ws.spent() == spent
    assert study.buy() == 2
    (study.ws.records / "ledger").remove()
    assert study.ws.spent().usd == pytest.approx(provider.spent(2.0, 10.0))
    assert "No stored reply" in cli("set-aside", study.file, "--no-answer").out


def test_only_prompts_too_long_for_their_count_are_taken_as_cut(study, provider, cli):
    study.questions(per_task=1, nodes=[30, 30]).set(probe={"trfs": ["matrix", "dot"], "k": 1})
    ws = study.ws
    row = {"sample": 0, "input_tokens": 514, "text": "", "finish": "stop", "served_model": "m"}
    rows = [row | {"request": r.key, "task": r.task, "trf": r.trf} for r in probe_requests(ws)]
    events = [{"event": "settle", "id": 0, "calls": 4, "usd": None, "replies": rows}]
    ws.store.journals.writer(JournalName.new("acme", ws.cache.name)).append(events)
    assert "Set aside 2 replies" in cli("set-aside", study.file, "--cut-prompts").out
    assert {request.trf for request in ws.missing(probe_requests(ws))} == {"matrix"}


def test_a_reply_must_meet_every_filter_and_one_is_needed(study, provider, cli):
    provider.responder = lambda call: Answer("yes", model=f"v{call.number % 2}")
    study.buy()
    soon = f"{datetime.now() + timedelta(minutes=2):%Y-%m-%d %H:%M}"
    assert "No stored reply" in cli("set-aside", study.file, "--since", soon).out
    filters = ["--served-model", "v1", "--task", "cycle", "--until", soon, "--finish", "stop"]
    assert "Set aside 6 replies" in cli("set-aside", study.file, *filters).out
    refused = cli("set-aside", study.file)
    assert (refused.status, "--cut-prompts" in refused.err, len(study.replies())) == (2, True, 18)


def test_a_warm_process_does_not_serve_a_reply_that_was_set_aside(study, cli):
    assert [ask_all(study, [0])[0].paid for _ in range(2)] == [True, False]
    cli("set-aside", study.file, "--task", "cycle")
    assert ask_all(study, [0])[0].paid
