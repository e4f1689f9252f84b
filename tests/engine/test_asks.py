"""Asks at once, and buyers that share a store."""

import asyncio
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed, wait

import pytest

from dynamictrf import ask_many
from dynamictrf.engine import connection
from dynamictrf.engine.asks import Bought
from dynamictrf.engine.client import Client, client_for
from dynamictrf.engine.loop import block_on
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import CapError, StoppedError, UserError
from dynamictrf.question import Question, SmallGraph
from dynamictrf.settings import load_experiment
from dynamictrf.stages.probing import probe_requests
from dynamictrf.storage import lease
from dynamictrf.storage.journal import JournalName
from dynamictrf.trfs.prompts import Prompt
from tests.support.provider import Answer, Http
from tests.support.study import PRICES, Study, buy_in_batches, collect_batches, eventually


def request(ws, number):
    return ws.request(Question("cycle", SmallGraph(2, ())), "set", Prompt(f"Q{number}?", None), [0])


def ask_all(study, numbers):
    async def together():
        ws = study.ws
        calls = (client_for(ws).ask(request(ws, number)) for number in numbers)
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(together())


def run(ws):
    client = Client(ws)
    with client.locked_purchase(probe_requests(ws), "probe") as purchase:
        block_on(client.buy(purchase))


@pytest.mark.parametrize("cap", [{}, {"max_calls": 1}])
def test_one_purchase_serves_every_thread_and_loop(study, provider, cap):
    study.set(model=PRICES | cap)
    provider.latency_s = 0.2
    with ThreadPoolExecutor(4) as pool:
        bought = [b for found in pool.map(ask_all, [study] * 4, [[0] * 4] * 4) for b in found]
    assert len(provider.calls) == sum(b.paid for b in bought) == 1
    assert sum(b.cost_usd(asked_at=0) for b in bought) == pytest.approx(provider.spent(2, 10))
    assert len({b.row["text"] for b in bought}) == 1


def test_a_cap_costs_no_concurrency_while_there_is_room_under_it(study, provider):
    study.set(model={**PRICES, "max_calls": 13, "budget_usd": 0.026, "concurrency": 12})
    ask_all(study, [12])  # A new server's first call goes alone.
    provider.fault, ws, futures = lambda call: "hang", study.ws, []
    for number in range(12):  # one by one, so that each has an allowance of its own
        futures += client_for(ws).submit([request(ws, number)])
        eventually(lambda sent=number + 1: provider.in_flight == sent, 60, 0.005)
    for future in futures:
        future.cancel()
    client_for(ws).leave()
    assert ws.spent().unsettled_calls == 12
    assert not (ws.store.root / "journals").names()


def test_many_asks_share_one_client_and_its_concurrency(study, provider, monkeypatch):
    opened, open_ = [], connection.open_reasoner
    monkeypatch.setattr(connection, "open_reasoner", lambda *a: opened.append(a) or open_(*a))
    provider.latency_s, provider.responder = 0.01, lambda call: call.text
    bought = ask_all(study, range(200))
    assert [b.row["text"] for b in bought] == [f"Q{number}?" for number in range(200)]
    assert (len(opened), len(provider.calls), provider.peak_in_flight) == (1, 200, 4)


def test_a_tight_budget_is_used_and_never_passed_by_asks(study, provider):
    provider.responder = lambda call: Answer("yes", output_tokens=50)
    ends = ask_all(study.set(model={**PRICES, "budget_usd": 0.012}), range(40))
    assert {type(end) for end in ends} == {Bought, CapError}
    assert 0.012 - 0.0022 < provider.spent(2, 10) <= 0.012
    assert sum(isinstance(end, Bought) for end in ends) == len(provider.billed)


def test_an_ask_under_a_cap_is_retried_like_any_call(study, provider):
    provider.fault = lambda call: "drop" if call.number < 2 else None
    (bought,) = ask_all(study.set(model={"max_calls": 3}), [0])
    assert bought.paid and study.ws.spent().calls == 3


def test_results_come_as_they_arrive_and_a_failure_is_one_asks_own(study, provider):
    faults = {"Q0?": "hang", "Q1?": "context_length"}
    provider.fault, ws = lambda call: faults.get(call.text), study.ws
    slow, failed, answered = client_for(ws).submit([request(ws, number) for number in range(3)])
    assert wait([failed, answered], 60).not_done == set()
    assert answered.result().paid and isinstance(failed.exception(), StoppedError)
    assert slow.cancel() and list(as_completed([slow], 60))
    client_for(ws).leave()
    provider.fault = None
    assert [b.paid for b in ask_all(study, range(3))] == [True, True, False]


def test_a_bad_key_stops_all_that_wait_and_a_new_one_is_used(study, provider, monkeypatch):
    provider.fault = lambda call: None if call.key == "good" else "bad_key"
    monkeypatch.setenv("ACME_KEY", "bad")
    ws = study.set(model={"api_key_env": "ACME_KEY"}).ws
    futures = client_for(ws).submit([request(ws, number) for number in range(1000)])
    errors = {future.exception() for future in futures}
    assert all(isinstance(error, UserError) for error in errors), errors
    assert len(provider.calls) <= 8
    monkeypatch.setenv("ACME_KEY", "good")
    assert ask_all(study, [0])[0].paid


def test_an_ask_is_served_while_a_capped_run_buys(study, provider):
    provider.fault = lambda call: None if call.text == "Q0?" or done else Http(429, {})
    done, ws = [], study.set(model={"max_calls": 30, "max_attempts": 1000}).ws
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, ws)
        eventually(lambda: provider.calls)
        done += ask_all(study, [0])
        running.result()
    assert done[0].paid and ws.spent().calls == len(provider.billed) == 25


def _ask_in_a_process(file, numbers, barrier, paid):
    ws = Workspace(load_experiment(file))
    barrier.wait()
    futures = [client_for(ws).submit([request(ws, number)])[0] for number in numbers]
    paid.put([None if future.exception() else future.result().paid for future in futures])


@pytest.mark.parametrize("same_calls", [True, False])
def test_processes_buy_a_call_once_and_share_a_cap(study, provider, tmp_path, same_calls):
    provider.latency_s = 0.05
    context = multiprocessing.get_context("fork")
    barrier, paid = context.Barrier(3), context.Queue()
    askers = [Study(provider, tmp_path, f"e{n}") if same_calls else study for n in range(3)]
    files = [asker.set(model={"max_calls": 10}).file for asker in askers]
    for place, file in enumerate(files):
        numbers = range(8) if same_calls else range(8 * place, 8 * place + 8)
        context.Process(target=_ask_in_a_process, args=(file, numbers, barrier, paid)).start()
    ends = [end for _ in range(3) for end in paid.get(timeout=60)]
    assert len(provider.calls) == ends.count(True) == (8 if same_calls else 10)
    assert ends.count(None) == (0 if same_calls else 14)


def test_a_dead_buyers_claim_blocks_nobody(study):
    ws = study.set(model={"max_calls": 1}).ws
    code = (
        "import os, sys; from dynamictrf.storage.claims import Claims, Folder, JournalName;"
        "claims, journal = Claims(Folder.at(sys.argv[1])), JournalName.new('acme', 's');"
        "claims.add(journal, [(sys.argv[2], 0)], (1, 0), sys.argv[3]); os._exit(0)"
    )
    claims = ws.store.root / "claims"
    arguments = str(claims), request(ws, 0).key, ws.experiment.model.address
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert ask_all(study, [0])[0].paid and not claims.names()


def test_a_claim_from_another_machine_holds_only_while_it_is_renewed(study, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_S", 0.02)
    store, journal, watcher = study.ws.store, JournalName.new("acme", "m"), study.ws.store.claims
    folder = store.root / "claims"
    record = folder.read_json(store.claims.add(journal, [("key", 0)], (0, 0), ""))
    store.claims.release(journal)
    remote = lease.Lease(folder, record | {"machine": "elsewhere"})
    eventually(lambda: folder.read_json(remote.name)["beat"] > 3)
    assert watcher.live()[remote.name].calls == {("key", 0)}
    last = folder.read(remote.name)
    remote.release()
    folder.write(remote.name, last)
    assert remote.name in watcher.live()
    monkeypatch.setattr(lease, "SILENCE_S", 0.1)
    eventually(lambda: not watcher.live())


def test_a_call_in_another_experiments_open_batch_is_not_bought_again(study, provider, tmp_path):
    other = Study(provider, tmp_path, "other").set(model={"batch": True, "max_attempts": 1}).ws
    provider.batches.fault = lambda step: Http(503) if step == "poll" else None
    with pytest.raises(StoppedError):
        buy_in_batches(other, probe_requests(other))
    ws = study.set(probe={"k": 4}).ws
    for buying in (run, lambda ws: buy_in_batches(ws, probe_requests(ws))):
        with pytest.raises(StoppedError, match="open batch of the experiment other holds 24 calls"):
            buying(ws)
    provider.batches.fault, provider.batches.held = lambda step: None, True
    with ThreadPoolExecutor() as pool:
        collecting = pool.submit(buy_in_batches, other, probe_requests(other))
        eventually(ws.store.claims.live)
        waiting = pool.submit(run, ws)
        assert not wait([waiting], 0.5).done
        provider.batches.held = False
        collecting.result(), waiting.result()
    assert len(study.replies()) == len(provider.billed) == 32


def own_questions(study):
    """Probe some of 20 questions in batches. Return the graph's file and the questions'."""
    graph, rows = (study.file.with_name(name) for name in ("kg.csv", "q.csv"))
    graph.write_text("head,relation,tail\n" + "".join(f"P{n},owns,T{n}\n" for n in range(20)))
    rows.write_text("question,answer\n" + "".join(f"What does P{n} own?,T{n}\n" for n in range(20)))
    probe = {"questions": {"file": rows.name, "graph": graph.name}, "trfs": ["triples"], "k": 1}
    study.set(evaluation=None, probe=probe, model={"batch": True})
    return graph, rows


@pytest.mark.parametrize("owner", ["acme", "other"])
@pytest.mark.parametrize("being_collected", [False, True])
def test_an_ask_or_a_pilot_never_buys_what_an_open_batch_holds(
    study, provider, tmp_path, owner, being_collected
):
    graph, rows = own_questions(study)
    batching = Study(provider, tmp_path, owner).set(probe=None, evaluation=None)
    batching = batching.set(**study.settings).set(model={"max_attempts": 1}).ws
    held = probe_requests(batching)
    provider.batches.fault = lambda step: Http(503) if step == "poll" else None
    with pytest.raises(StoppedError):
        buy_in_batches(batching, held)
    provider.batches.fault, provider.batches.held = lambda step: None, True
    study.set()
    with ThreadPoolExecutor() as pool:
        if being_collected:
            pool.submit(buy_in_batches, batching, held)
            eventually(batching.store.claims.live)
        try:
            answers = ask_many(graph, rows, study.file)
            assert sum(call.batch is None for call in provider.calls) == 20 - len(held)
            refusal = f"open batch of the experiment {owner}"
            assert sum(refusal in (answer.error or "") for answer in answers) == len(held)
            with pytest.raises(StoppedError, match=f"holds {len(held)} calls"):
                study.buy()
        finally:
            provider.batches.held = False
    collect_batches(batching, held)
    assert all(answer.cached for answer in ask_many(graph, rows, study.file))
    assert len(provider.billed) == 20


def test_dependent_calls_are_awaited_one_after_another_and_cached(study, provider):
    provider.responder, ws = lambda call: str(int(call.text[1:-1]) + 1), study.ws

    async def chain():
        first = await client_for(ws).ask(request(ws, 0))
        second = await client_for(ws).ask(request(ws, first.row["text"]))
        return second.row["text"]

    assert block_on(chain()) == asyncio.run(chain()) == "2"
    assert len(provider.calls) == 2


def test_a_cancelled_ask_is_saved_if_its_reply_comes_in_the_grace_period(study, provider):
    provider.latency_s, ws = 0.2, study.ws

    async def give_up_once_sent():
        asking = asyncio.create_task(client_for(ws).ask(request(ws, 0)))
        await asyncio.to_thread(eventually, lambda: provider.calls, 60, 0.005)
        asking.cancel()
        await asyncio.wait([asking])

    asyncio.run(give_up_once_sent())
    assert not (ws.store.root / "journals").names() + (ws.store.root / "claims").names()
    assert not ask_all(study, [0])[0].paid and len(provider.calls) == 1


def test_a_call_claimed_at_another_address_is_not_waited_for(study):
    ws, journal = study.ws, JournalName.new("other", study.ws.cache.name)
    ws.store.claims.add(journal, [(request(ws, 0).key, 0)], (0, 0), "http://127.0.0.1:1")
    assert client_for(ws).submit([request(ws, 0)])[0].result(60).paid
    ws.store.claims.release(journal)
