"""The provider's faults, through both real SDKs."""

import errno
import gc
import os
import random
import socket
import subprocess
import sys
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from threading import Thread

import pytest

from dynamictrf.engine import shard
from dynamictrf.errors import QuotaError, StoppedError, UserError
from dynamictrf.stages.status import status
from dynamictrf.storage.journal import JournalWriter, replies_in
from tests.support.provider import Answer, Http, rate_limit
from tests.support.study import PRICES, Study


@pytest.fixture(autouse=True, params=["openai", "gemini"])
def dialect(request, study, monkeypatch):
    monkeypatch.setattr(shard, "FIRST_WAIT_S", 0.01)
    study.speak(request.param)
    return request.param


def test_a_fifth_of_calls_failing_buys_nothing_twice(study, provider):
    rng = random.Random(0)
    provider.fault = lambda call: rng.choice([429, 500, 503]) if rng.random() < 0.2 else None
    sent = study.questions(per_task=10).buy()
    assert sent > 130
    assert len(provider.billed) == len(study.replies()) == study.ws.spent().calls == 120


@pytest.mark.parametrize(
    ("fault", "error", "advice"),
    [
        ("bad_key", UserError, "api_key_env"),
        ("unknown_model", UserError, "name"),
        ("temperature", UserError, "temperature"),
        ("quota", QuotaError, "quota"),
        ("daily_limit", QuotaError, "daily"),
    ],
)
def test_a_fault_that_no_retry_can_clear_stops_the_run(study, provider, fault, error, advice):
    provider.fault = lambda call: fault
    with pytest.raises(error, match=advice):
        study.set(model={"temperature": 0.7}).buy()
    assert 1 <= len(provider.calls) <= 4
    assert study.ws.spent().calls == 0


def test_a_text_only_model_sent_a_picture_stops_the_run(study, provider):
    provider.fault = lambda call: "text_only" if call.has_picture else None
    with pytest.raises(UserError, match="trfs"):
        study.set(probe={"trfs": ["dot", "neato", "set"]}).buy()
    assert len(provider.calls) <= 4


@pytest.mark.parametrize("fault", ["hang", "drop", "html", "no_choices", "no_usage"])
def test_a_broken_reply_is_a_recorded_failure_and_fails_alone(study, provider, fault):
    provider.fault = lambda call: fault if call.text == provider.calls[0].text else None
    study.set(model={"timeout_s": 1.5 if fault == "hang" else 60, "max_attempts": 2})
    with pytest.raises(StoppedError, match="3 of 24 calls failed in 1 shard"):
        study.buy()
    assert len(provider.calls) <= 21 + 3 * (2 if fault == "no_usage" else 2 + 1), (
        "with the last try"
    )
    assert len(study.replies()) == 21
    assert study.ws.spent().calls >= len(provider.billed)
    (failed,) = status(study.ws)["failed_shards"]
    assert (failed["shard"], failed["calls"]) == ("connectivity-000", 3)

    provider.fault = None
    assert study.buy() == 3
    assert status(study.ws)["failed_shards"] == []


def test_calls_that_failed_for_a_passing_cause_are_asked_once_more(study, provider):
    provider.fault = lambda call: 500 if call.number < 5 else None
    assert study.set(model={"max_attempts": 1}).buy() == 24 + 5
    assert len(provider.billed) == 24
    assert status(study.ws)["failed_shards"] == []


def test_a_poisoned_prompt_is_not_retried(study, provider):
    provider.fault = lambda call: "context_length" if call.text == provider.calls[0].text else None
    with pytest.raises(StoppedError, match="3 of 24 calls failed"):
        study.buy()
    assert len(provider.calls) == 24


def test_prompts_that_always_fail_do_not_keep_new_ones_from_being_asked(study, provider):
    study.questions(per_task=5).set(probe={"shard_size": 1, "k": 1}).buy()
    poisoned = {call.text for call in provider.calls}
    provider.fault = lambda call: "context_length" if call.text in poisoned else None
    study.questions(per_task=10).set(model={"revision": "afresh"})
    for _ in range(2):
        with pytest.raises(StoppedError):
            study.buy()
    assert len(study.replies()) == 20


@pytest.mark.parametrize("attempts", [2, 10])
def test_an_address_where_nothing_listens_stops_the_run(study, attempts):
    study.set(model={"max_attempts": attempts})
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        study.set(model={"base_url": f"http://127.0.0.1:{ours.getsockname()[1]}"})
        with pytest.raises(UserError, match="Cannot connect"):
            study.buy()
    assert study.ws.spent().calls == 0


def test_a_server_that_is_down_is_given_up_early(study, provider):
    provider.fault = lambda call: 503
    study.questions(per_task=20).set(probe={"shard_size": 1}, model={"max_attempts": 1})
    with pytest.raises(StoppedError, match="192 more were not sent"):
        study.buy()


@pytest.mark.parametrize("fault", ["html", "no_usage", "drop"])
def test_a_server_whose_every_answer_is_useless_is_not_paid_for_long(study, provider, fault):
    provider.fault = lambda call: fault
    with pytest.raises(StoppedError, match="in a row failed, and may have been billed"):
        study.questions(per_task=50).set(probe={"k": 1}).buy()
    assert study.ws.spent().calls == len(provider.calls) <= 30
    assert status(study.ws)["failed_shards"]


def test_questions_that_always_break_the_server_do_not_block_the_rest(study, provider):
    study.questions(per_task=4).set(probe={"k": 1}).buy()
    poisoned = {call.text for call in provider.calls}
    provider.fault = lambda call: "no_usage" if call.text in poisoned else None
    study.questions(per_task=10).set(model={"revision": "afresh"})
    for _ in range(3):
        with pytest.raises(StoppedError):
            study.buy()
    assert len(study.replies()) == 24


def test_a_rate_limit_that_never_lifts_stops_the_run(study, provider):
    provider.fault = lambda call: 429
    with pytest.raises(StoppedError, match="every attempt is rate-limited"):
        study.questions(per_task=50).set(model={"max_attempts": 3}).buy()
    assert len(provider.calls) <= 3 * 8


def test_a_cap_as_long_as_the_servers_context_stops_the_run(study, provider):
    said = "'max_tokens' is too large: 4096. This model's maximum context length is 4096 tokens."
    provider.fault = lambda call: Http(400, {"error": {"code": 400, "message": said}})
    with pytest.raises(UserError, match=r"Lower model\.max_tokens"):
        study.set(model={"max_tokens": 4096}).buy()
    assert len(provider.calls) <= 4


def test_a_status_line_that_is_not_text_is_a_recorded_failure(study):
    class Garbler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 503 Occup\xe9\r\nContent-Length: 0\r\n\r\n")

    with HTTPServer(("127.0.0.1", 0), Garbler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        study.set(model={"base_url": f"http://127.0.0.1:{server.server_port}", "max_attempts": 1})
        with pytest.raises(StoppedError):
            study.buy()
        server.shutdown()
    assert status(study.ws)["failed_shards"]


def test_thinking_that_uses_up_the_cap_is_a_cut_off_reply(study, provider):
    provider.fault = lambda call: "thinking"
    assert study.set(model={"max_tokens": 50}).buy() == 24
    rows = study.replies()[["text", "finish", "output_tokens", "reasoning_tokens"]]
    assert rows.to_numpy().tolist() == [["", "length", 0, 50]] * 24
    assert status(study.ws)["probe"]["cut_off"] == 24


def test_the_cap_holds_on_a_server_that_knows_only_the_old_field(study, provider):
    provider.cap_fields = ("max_tokens", "maxOutputTokens")
    provider.responder = lambda call: "word " * 500
    study.set(model={"max_tokens": 20}).buy()
    assert set(study.replies()["output_tokens"]) == {20}


def test_a_server_that_ignores_the_cap_is_flagged_and_counted(study, provider, capsys):
    provider.cap_fields = ()
    provider.responder = lambda call: "word " * 500
    study.set(model=PRICES).buy()
    assert "Overrun" in capsys.readouterr().err
    assert status(study.ws)["overruns"] == 24
    assert study.ws.spent().usd == pytest.approx(provider.spent(2.0, 10.0))


def test_the_user_is_told_when_the_served_model_changes(study, provider, capsys):
    provider.fault = lambda call: setattr(provider, "served_model", f"v{call.number // 12}")
    study.buy()
    assert "served model changed: v1" in capsys.readouterr().err
    assert Counter(study.replies()["served_model"]) == {"v0": 12, "v1": 12}


def test_the_wait_that_the_provider_asks_for_is_kept(study, provider):
    provider.fault = lambda call: None if call.number else rate_limit(call, 1)
    study.set(model={"concurrency": 1}).buy()
    assert provider.calls[1].at - provider.calls[0].at >= 1


def test_a_wait_of_hours_stops_the_run(study, provider):
    provider.fault = lambda call: rate_limit(call, 7200)
    with pytest.raises(StoppedError, match="7,200 s"):
        study.buy()


def test_concurrency_backs_off_on_rate_limits_and_recovers(study, provider):
    crowd = []

    def refuse_a_crowd_at_first(call):
        crowd.append(provider.in_flight)
        return 429 if call.number < 40 else None

    provider.fault, provider.latency_s = refuse_a_crowd_at_first, 0.05
    study.questions(per_task=1).set(probe={"k": 40}, model={"concurrency": 8, "max_attempts": 50})
    study.buy()
    assert max(crowd[50:60]) <= 4
    assert max(crowd[-50:]) > 4
    assert provider.peak_in_flight <= 8


@pytest.mark.parametrize("limit", [{"requests_per_minute": 600}, {"tokens_per_minute": 120_000}])
def test_limits_a_minute_space_the_calls(study, provider, limit):
    provider.responder = lambda call: Answer("yes", output_tokens=100, input_tokens=100)
    study.set(probe={"k": 1}, model={"max_tokens": 100, **limit}).buy()
    gaps = [b.at - a.at for a, b in pairwise(provider.calls[1:])]
    assert sum(gaps) >= 0.1 * (len(gaps) - 2)


def test_on_a_slow_disk_no_more_than_concurrency_calls_are_ever_unsaved(study, monkeypatch):
    append, saved, unsaved = JournalWriter.append, [], []

    def slowly(journal, events):
        time.sleep(0.03)
        unsaved.append(len(study.provider.calls) - len(saved))
        append(journal, events)
        saved.extend(replies_in(events))

    monkeypatch.setattr(JournalWriter, "append", slowly)
    assert study.buy() == len(saved) == 24
    assert max(unsaved) == 4


def test_a_full_disk_stops_the_spending(study, provider, monkeypatch):
    def filling_up(action):
        def act(*arguments):
            if len(provider.calls) >= 8:
                raise OSError(errno.ENOSPC, "No space left on device")
            return action(*arguments)

        return act

    with monkeypatch.context() as patch, pytest.raises(StoppedError, match="No space left"):
        for name in ("write", "fsync"):
            patch.setattr(os, name, filling_up(getattr(os, name)))
        study.buy()
    assert len(provider.calls) < 8 + 4
    study.buy()
    assert len(study.replies()) == 24
    assert len(provider.billed) <= 24 + 4


def test_buying_leaves_the_programs_frozen_objects_frozen(study):
    frozen = [[]]
    gc.freeze()
    study.set(probe={"k": 1}).buy()
    assert not any(found is frozen for found in gc.get_objects())


TWO_BUYERS = """
import asyncio, gc, sys
from dynamictrf.engine.client import buy_directly
from dynamictrf.engine.workspace import Workspace
from dynamictrf.settings import load_experiment
from dynamictrf.stages.probing import probe_requests

async def most_frozen(*files):
    spaces = [Workspace(load_experiment(file)) for file in files]
    buying = asyncio.gather(*(buy_directly(ws, probe_requests(ws), "probe") for ws in spaces))
    most = 0
    while not (await asyncio.wait([buying], timeout=0.02))[0]:
        most = max(most, gc.get_freeze_count())
    await buying
    return most

print(asyncio.run(most_frozen(*sys.argv[1:3])), asyncio.run(most_frozen(sys.argv[3])))
print(gc.get_freeze_count())
"""


@pytest.mark.parametrize("dialect", ["openai"], indirect=True)
def test_two_buyers_at_once_leave_later_ones_free_to_freeze(provider, tmp_path):
    provider.latency_s = 0.3
    files = [
        Study(provider, tmp_path, name).set(store=name, probe={"k": 1}).file
        for name in ("one", "two", "three")
    ]
    printed = subprocess.check_output([sys.executable, "-c", TWO_BUYERS, *files], timeout=120)
    together, later, at_the_end = map(int, printed.split())
    assert provider.peak_in_flight > 4  # Each buyer alone sends at most four.
    assert min(together, later) > 10_000 and at_the_end < 1000
