"""The adaptive planner, on planted outcomes."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.routers.replay import Replay
from dynamictrf.gre import Objective
from dynamictrf.routers.base import choose, fit_router
from dynamictrf.routers.planner import ProbePlanner, first_round, mean_gain
from dynamictrf.routers.training import learning_curve, train_routers
from dynamictrf.settings.router import RouterSettings
from tests.support import planted

POOL, NEW = planted.questions(400), planted.questions(100, seed=1)
NODES = np.array([question.nodes for question in POOL])


@cache
def earlier_router(law):
    return fit_router("outcome", planted.outcomes(POOL, law, 5, 99), RouterSettings())


def replay(law, seed=0, prior=None, record=None, **settings):
    record = record or planted.outcomes(POOL, law, seed=seed)
    if prior:
        prior = earlier_router(prior).expected(record.questions, record.trfs)
    planner = ProbePlanner(POOL, RouterSettings(**{"seed": seed, "alpha": 0.5} | settings), k=1)
    return Replay(planner, record, record.tokens.to_numpy(), prior)


def shares(calls, trfs=3):
    return np.bincount(calls[:, 1], minlength=trfs) / len(calls)


def sloped(question):
    """The first two cross at 12 nodes."""
    return {"a": (1.1 - question.nodes / 24, 10), "b": (0.6, 10), "lost": (0.15, 10)}


def test_the_first_round_covers_every_task_and_trf_on_shared_questions():
    calls = first_round(POOL, 3, seed=0)
    assert len({(POOL[row].task, trf) for row, trf in calls[:6]}) == 6
    assert len(calls) == 3 * len({row for row, _ in calls}) == 30
    assert calls == [*map(tuple, replay(sloped).calls(30))] != first_round(POOL, 3, seed=1)


def test_later_rounds_go_to_the_contenders_on_shared_questions():
    run = replay(sloped)
    calls = run.calls(600)
    assert len({*map(tuple, calls)}) == 600 and shares(calls)[2] < 0.15
    assert (np.bincount(calls[:-1, 0]) == 1).sum() < 10
    best = 100 * np.mean([max(sloped(question).values())[0] for question in NEW])
    assert planted.true_gre(run.router(calls), NEW, sloped) > best - 1.5


def test_it_asks_at_the_sizes_where_trfs_are_close():
    def law(question):
        return {"a": (0.6, 10), "b": (0.6 if question.nodes > 14 else 0.05, 10)}

    later = replay(law).calls(500)[200:]
    assert (NODES[later[:, 0]] > 14).mean() > 1.4 * (NODES > 14).mean()


def test_of_two_equal_contests_the_cheaper_gets_more_calls():
    def law(question):
        return dict.fromkeys("ab", (0.5, 5 if question.task == "cycle" else 900))

    cheap = [(replay(law, seed).calls(300)[:, 0] < 400).mean() for seed in range(4)]
    assert np.mean(cheap) > 0.58


def test_a_trf_that_is_wrong_all_through_the_first_round_comes_back():
    def law(question):
        return {"unlucky": (0.9, 10), "b": (0.65, 10), "c": (0.6, 10)}

    record = planted.outcomes(POOL, law)
    record.accuracy.iloc[[row for row, _ in first_round(POOL, 3, seed=0)], 0] = 0.0
    run = replay(law, record=record)
    assert choose(run.router(run.calls(500)), NEW).count("unlucky") > 0.9 * len(NEW)


@pytest.mark.parametrize(
    ("settings", "contenders"),
    [({"alpha": 0}, [2, 3]), ({"alpha": 1}, [0, 1]), ({"alpha": 1, "min_accuracy": 0.7}, [2, 3])],
)
def test_it_serves_the_alpha_and_the_floor(settings, contenders):
    law = {"a": (0.4, 5), "b": (0.4, 5), "c": (0.85, 200), "d": (0.85, 200)}
    later = replay(lambda _: law, **settings).calls(400)[150:]
    assert shares(later, 4)[contenders].sum() > 0.75


def test_a_task_that_no_trf_can_do_does_not_take_the_calls():
    def law(question):
        return dict.fromkeys("ab", (0.5 * (question.task == "cycle"), 10))

    assert (replay(law).calls(600)[:, 0] < 400).mean() > 0.4


def test_a_small_pool_is_asked_again_up_to_k_and_no_further():
    pool, planner = POOL[:8], ProbePlanner(POOL[:8], RouterSettings(), k=2)
    law, ones = {"a": (0.5, 9), "b": (0.5, 9)}, np.ones((8, 2), int)
    for k, more in [(1, True), (2, False)]:
        outcomes = planted.outcomes(pool, lambda _: law, k)
        calls = planner.plan(outcomes, k * ones, 9.0 * ones, 9).calls
        assert bool(calls) == more and len(set(calls)) == len(calls)


@pytest.mark.parametrize("added", ["trf", "task"])
def test_a_large_plan_that_has_settled_still_covers_what_is_added(added):
    law = {"a": (0.9, 5), "b": (0.1, 90), "c": (0.1, 90)}
    run, chosen = replay(lambda _: law), np.ones((len(POOL), 3), int)
    new = np.s_[:, 2] if added == "trf" else np.s_[400:]

    def plan():
        return run.planner.plan(run.seen(np.argwhere(chosen)), chosen, 9.0 * chosen, 14).calls

    assert not plan()
    chosen[new] = 0
    calls = plan()
    assert len(calls) == (20 if added == "trf" else 30) and not any(chosen[at] for at in calls)


def test_a_prior_is_trusted_as_far_as_the_replies_agree_with_it():
    def reversed_(question):
        return dict(zip(sloped(question), reversed(sloped(question).values()), strict=True))

    def scores(prior, *budgets):
        """A smaller budget buys the start of a larger one's calls."""
        found = []
        for run in (replay(sloped, seed, prior) for seed in range(4)):
            calls = run.calls(max(budgets))
            found.append([planted.true_gre(run.router(calls[:n]), NEW, sloped) for n in budgets])
        return np.mean(found, axis=0)

    early, late = scores(None, 120, 400)
    assert scores(sloped, 120) > early + 0.5
    assert scores(reversed_, 400) > late - 1


def test_the_gain_left_falls_and_the_trained_routers_are_fair_to_all_trfs():
    run = replay(sloped)
    calls = run.calls(600)
    early, late = (
        mean_gain(
            [
                c.standing(run.record.trfs)
                for c in run.planner.contests(run.seen(some), Objective(0.5))
            ]
        )
        for some in (calls[:60], calls)
    )
    assert early > 2 * late > 0

    trained = train_routers(run.seen(calls), RouterSettings(alpha=0.5))
    assert trained.chosen == "outcome"
    truth = np.mean([[pair[0] for pair in sloped(q).values()] for q in POOL], axis=0)
    estimated = trained.routers["lookup"].accuracy[-1]
    assert estimated[:2] == pytest.approx(truth[:2], abs=0.06)
    assert estimated[2] < 0.35  # It has few replies.
    true_gre = planted.true_gre(trained.routers["outcome"], NEW, sloped, 0.5)
    assert trained.validation["outcome"] == pytest.approx(true_gre, rel=0.2)
    assert learning_curve(run.seen(calls), RouterSettings()).empty
    assert not learning_curve(replace(run.seen(calls[:90]), adaptive=False), RouterSettings()).empty
