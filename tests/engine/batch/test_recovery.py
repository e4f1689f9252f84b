import asyncio
import itertools
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import pytest

from dynamictrf.engine.batch_jobs import BatchTracker
from dynamictrf.errors import StoppedError, UserError
from dynamictrf.storage.folder import Folder
from tests.support.provider import Http
from tests.support.study import buy_in_batches, collect_batches

BUY = """
import sys
from tests.support.study import buy_in_batches
from dynamictrf.engine.workspace import Workspace
from dynamictrf.problems.generation import generate
from dynamictrf.settings import Experiment
ws = Workspace(Experiment.model_validate_json(sys.argv[1]))
buy_in_batches(ws, ws.requests(generate(["cycle", "connectivity"], 3, (5, 8)), ["set", "list"], 2))
"""


class CrashError(Exception):
    """Nothing in the product catches this, so it leaves the store as a kill would."""


def leave_open(shop, **settings):
    shop.server.batches.fault = lambda step: Http(503) if step == "poll" else None
    with pytest.raises(StoppedError, match="Open batches carry on"):
        shop.buy(max_attempts=1, **settings)
    shop.server.batches.fault = lambda step: None


def test_a_crash_before_any_write_to_the_store_buys_nothing_twice(shop, monkeypatch, tmp_path):
    def crashing(operation, writes, at):
        def operate(*arguments, **options):
            if next(writes) == at:
                raise CrashError
            return operation(*arguments, **options)

        return operate

    for at in itertools.count(3):  # The first three only mark the store.
        shop.store = tmp_path / f"store-{at}"
        shop.server.reset()
        with monkeypatch.context() as patch:
            writes = itertools.count()
            for name in ("write", "delete"):
                patch.setattr(Folder, name, crashing(getattr(Folder, name), writes, at))
            try:
                shop.buy()
                break
            except CrashError:
                pass
        assert shop.spent().usd >= shop.server.spent(2.0, 10.0) - 1e-12
        shop.buy(timeout_s=1)
        collect_batches(*shop.open())
        shop.assert_bought_once()
    assert at >= 9


@pytest.mark.parametrize("shop", ["openai"], indirect=True)
def test_a_kill_while_the_job_is_being_created_reattaches(shop):
    def kill_at_creation(step):
        if step == "create":
            buyer.kill()

    shop.server.batches.fault = kill_at_creation
    buyer = subprocess.Popen([sys.executable, "-c", BUY, shop.experiment().model_dump_json()])
    assert buyer.wait() == -9
    shop.server.batches.fault = lambda step: None
    shop.buy(timeout_s=2)
    shop.assert_bought_once()


@pytest.mark.parametrize("fault", ["drop", Http(200, "<html>Sign in</html>")])
def test_one_fault_at_every_step_buys_nothing_twice(shop, fault, monkeypatch):
    monkeypatch.setattr("dynamictrf.engine.batch.LONGEST_WAIT_S", 0.05)
    seen = Counter()

    def first_time(step):
        seen[step] += 1
        return fault if seen[step] == 1 and step != "download" else None

    shop.server.batches.fault = first_time
    shop.buy(timeout_s=1)
    assert seen["list"] > 1
    shop.assert_bought_once()


def test_a_download_that_is_not_the_output_loses_nothing(shop):
    pages = [Http(200, "<html>Sign in</html>")]
    shop.server.batches.fault = lambda step: pages.pop() if step == "download" and pages else None
    shop.buy()
    shop.assert_bought_once()


def test_a_lost_job_is_found_behind_pages_of_newer_ones(shop, tmp_path):
    shop.server.batches.fault = lambda step: "drop" if step == "create" else None
    with pytest.raises(StoppedError):
        shop.buy(max_attempts=1)
    shop.server.batches.fault = lambda step: None
    for revision in "abc":
        type(shop)(shop.server, shop.kind, tmp_path / "other").buy(revision=revision)
    shop.buy()
    assert len(shop.server.batches.jobs) == 4
    assert len(shop.replies()) == 24


def test_an_open_batch_is_counted_at_its_worst_and_settled_at_the_prices_of_its_day(shop):
    leave_open(shop)
    assert shop.spent().unsettled_calls == 24
    assert shop.spent().usd > shop.server.spent(2.0, 10.0)
    shop.buy(price_in=200.0, price_out=1000.0)
    shop.assert_bought_once()


def test_a_batch_is_cached_under_the_settings_that_it_was_sent_with(shop):
    leave_open(shop)
    shop.buy(temperature=0.5)
    assert [job.calls for job in shop.server.batches.jobs] == [24, 24]
    assert len(shop.replies()) == 24


def test_switching_batches_off_neither_buys_twice_nor_loses_the_replies(shop):
    leave_open(shop)
    shop.server.batches.held = True
    with pytest.raises(StoppedError, match="24 calls that live calls would buy twice"):
        collect_batches(*shop.open(batch=False))
    collect_batches(*shop.open(batch=False, temperature=0.5))
    shop.server.batches.held = False
    collect_batches(*shop.open(batch=False))
    shop.assert_bought_once()


def test_a_job_that_the_provider_does_not_know_is_not_silently_bought_again(shop):
    leave_open(shop)
    shop.server.batches.jobs.clear()
    with pytest.raises(UserError, match=r"knows no batch(?s:.*)batches/\w+\.json"):
        shop.buy()
    assert len(shop.server.calls) == 24


def test_a_rate_limit_on_creation_is_waited_out_at_full_size(shop):
    refusals = [Http(429, {"error": {"message": "Slow down."}}, {"Retry-After": "0"})]
    shop.server.batches.fault = lambda step: (
        refusals.pop() if step == "create" and refusals else None
    )
    shop.buy()
    assert [job.calls for job in shop.server.batches.jobs] == [24]
    shop.assert_bought_once()


@pytest.mark.parametrize("step", ["create", "poll"])
def test_a_run_that_has_lost_its_lock_stops_and_leaves_its_batch_to_the_next(shop, step):
    batches, steps = shop.server.batches, []
    batches.fault = steps.append
    batches.polls = 60  # About a minute's polling, so that the job outlasts the lock.

    def lose_the_lock():
        if batches.jobs and step in steps:
            raise StoppedError("taken over")

    with pytest.raises(StoppedError, match="taken over"):
        buy_in_batches(*shop.open(), tick=lose_the_lock)
    (job,) = batches.jobs
    assert (len(shop.replies()), shop.spent().unsettled_calls) == (0, 24)

    job.polls_left = 0
    shop.buy()
    shop.assert_bought_once()


def test_ctrl_c_stops_the_run_though_a_library_swallows_the_cancellation(shop, monkeypatch):
    check, checked = BatchTracker.check, []

    async def deaf_at_first(tracker, batch):
        if checked:
            return await check(tracker, batch)
        checked.append(batch)
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)

    def interrupt():
        if checked:
            raise KeyboardInterrupt

    monkeypatch.setattr(BatchTracker, "check", deaf_at_first)
    shop.server.batches.polls = 60
    with pytest.raises(KeyboardInterrupt):
        buy_in_batches(*shop.open(), tick=interrupt)
    assert (len(shop.replies()), shop.spent().unsettled_calls) == (0, 24)


def test_a_batch_at_another_endpoint_is_named_and_left_alone(shop, capsys):
    leave_open(shop)
    collect_batches(*shop.open(batch=False, base_url=f"{shop.server.url}/other", revision="2"))
    assert "A batch of 24 calls is open at" in capsys.readouterr().err
    assert shop.spent().unsettled_calls == 24


def test_results_that_cannot_be_found_for_a_while_are_not_bought_again(shop):
    shop.server.batches.fault = lambda step: Http(404, {}) if step == "download" else None
    with pytest.raises(StoppedError, match="cannot find the results"):
        shop.buy(max_attempts=1)
    shop.server.batches.fault = lambda step: None
    shop.buy()
    shop.assert_bought_once()
