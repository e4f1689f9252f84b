"""Never overspend."""

import asyncio
from types import SimpleNamespace

import pytest

from dynamictrf.engine import limits
from dynamictrf.engine.client import buy_directly
from dynamictrf.engine.purchase import Purchase
from dynamictrf.errors import CapError, StoppedError, UserError
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.stages.probing import probe_outcomes, probe_requests
from tests.support.provider import Answer
from tests.support.study import PRICES, buy_in_batches


def test_max_calls_holds_over_runs_and_leaves_whole_questions_across_tasks(study, provider):
    study.questions(per_task=5, tasks=list(PROBE_TASKS)).set(model={"max_calls": 45})
    for _ in range(2):
        with pytest.raises(StoppedError, match=r"(?s)45 of 45 calls.*165 calls still.*raise max_c"):
            study.buy()
    assert len(provider.calls) == 45
    assert sorted(probe_outcomes(study.ws).complete(3).tasks) == sorted(PROBE_TASKS)
    assert study.set(model={"max_calls": 210}).buy() == 165


@pytest.mark.parametrize("tokens", [5, 200])
def test_the_budget_is_used_and_never_passed(study, provider, tokens):
    provider.responder = lambda call: Answer("yes", output_tokens=tokens)
    study.questions(per_task=30).set(model={**PRICES, "budget_usd": 0.04, "concurrency": 16})
    with pytest.raises(CapError, match="raise budget_usd"):
        study.buy()
    assert 0.036 < provider.spent(2.0, 10.0) <= 0.04
    assert study.ws.spent().usd == pytest.approx(provider.spent(2.0, 10.0))
    samples = probe_outcomes(study.ws).samples.sum(axis=1)
    assert samples.between(1, 5).sum() <= 1


def test_a_budget_that_covers_the_real_cost_but_not_the_worst_case_completes(study, provider):
    study.questions(per_task=10).set(model={**PRICES, "budget_usd": 0.06})
    assert study.buy() == 120


def test_a_call_whose_outcome_is_unknown_stays_counted(study, provider):
    provider.fault = lambda call: "drop"
    study.set(model={**PRICES, "max_calls": 5, "max_attempts": 1})
    with pytest.raises(StoppedError):
        study.buy()
    spent = study.ws.spent()
    assert (len(provider.calls), spent.calls, spent.unsettled_calls) == (5, 5, 5)
    assert spent.usd > 5 * 200 * 10.0 / 1e6


def test_the_ledger_keeps_the_prices_of_the_day(study, provider):
    study.set(model=PRICES).buy()
    assert study.set(model={"price_in": 99}).ws.spent().usd == pytest.approx(provider.spent(2, 10))


def test_more_than_5000_calls_need_a_cap(study, provider):
    with pytest.raises(UserError, match=r"5,008 new API calls.*budget_usd or max_calls"):
        study.set(probe={"k": 626}).buy()
    assert not provider.calls


def test_allowances_handed_out_together_stay_within_the_caps(study):
    study.questions(per_task=20).set(probe={"shard_size": 1})
    ws = study.set(model={**PRICES, "budget_usd": 0.2, "max_calls": 100}).ws
    purchase = Purchase(ws, probe_requests(ws), "probe")
    allowances = [purchase.next_shard(free).allowance for free in (4, 3, 2, 1)]
    purchase.release()
    assert all(allowance.calls >= 6 for allowance in allowances)
    assert sum(allowance.calls for allowance in allowances) <= 100
    assert sum(allowance.usd for allowance in allowances) <= 0.2


def test_callers_side_by_side_share_one_cap(study, provider):
    study.set(model={"max_calls": 10})

    async def all_at_once():
        buys = (buy_directly(study.ws, [request]) for request in probe_requests(study.ws))
        return await asyncio.gather(*buys, return_exceptions=True)

    ends = asyncio.run(all_at_once())
    assert len(provider.calls) == 10
    assert sum(isinstance(end, StoppedError) for end in ends) == 5


def test_a_poisoned_prompt_fails_alone_under_a_tight_budget(study, provider):
    provider.fault = lambda call: "context_length" if call.text == provider.calls[0].text else None
    study.questions(per_task=10).set(model={**PRICES, "budget_usd": 0.08})
    with pytest.raises(StoppedError, match="3 of 120 calls failed"):
        study.buy()
    assert len(study.replies()) == 117


@pytest.mark.parametrize("batch", [False, True])
def test_pictures_that_cost_more_than_expected_do_not_break_the_budget(study, provider, batch):
    provider.responder = lambda call: Answer("yes", input_tokens=25_000 if call.png else None)
    study.questions(per_task=6).set(probe={"trfs": ["dot", "set"]})
    study.set(model={**PRICES, "budget_usd": 0.3, "concurrency": 16})
    for _ in range(2):
        with pytest.raises(StoppedError, match="budget_usd"):
            buy_in_batches(study.ws, probe_requests(study.ws)) if batch else study.buy()
    assert 0.2 < provider.spent(2.0, 10.0) <= 0.3


def test_refunded_tokens_are_spent_again(monkeypatch):
    """On a made-up clock: 30 calls a second fit the limit, though each reserves 7 times more."""
    now = [0.0]

    async def sleep(seconds):
        now[0] += seconds + 1e-6

    async def calls_in_ten_seconds():
        pace, stopped, calls = limits.Pace(30 * 60 * 1000), asyncio.Event(), 0
        while now[0] < 10:
            await pace.spend(7000, stopped)
            pace.refund(6000)
            calls += 1
        return calls

    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(limits, "asyncio", SimpleNamespace(sleep=sleep, Lock=asyncio.Lock))
    assert 295 <= asyncio.run(calls_in_ten_seconds()) <= 305
