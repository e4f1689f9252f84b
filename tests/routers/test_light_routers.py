"""What the lookup and the outcome router both promise."""

import json

import pandas as pd
import pytest

from dynamictrf.errors import UserError
from dynamictrf.question import Question, SmallGraph
from dynamictrf.routers.base import choose, fit_router, load_router
from dynamictrf.settings.router import LIGHT_KINDS, RouterSettings
from tests.support import planted

pytestmark = pytest.mark.parametrize("kind", LIGHT_KINDS)

NEW = planted.questions(10, seed=1)
TRADE_OFF = planted.outcomes(planted.questions(100), planted.trade_off, k=3)


def fit(kind, outcomes=TRADE_OFF, **settings):
    return fit_router(kind, outcomes, RouterSettings(**{"alpha": 0.5} | settings))


def test_each_task_gets_its_own_best_trf(kind):
    def by_task(question):
        return {"a": (0.9 if question.task == "cycle" else 0.3, 9), "b": (0.6, 9)}

    router = fit(kind, planted.outcomes(planted.questions(150), by_task))
    assert choose(router, NEW) == ["a"] * 10 + ["b"] * 10


@pytest.mark.parametrize(
    ("alpha", "best"), [(0, "careful"), (0.2, "brief"), (0.5, "guess"), (3, "guess")]
)
def test_alpha_is_chosen_when_routing(kind, alpha, best):
    assert set(choose(fit(kind, alpha=0.1), NEW, alpha)) == {best}


@pytest.mark.parametrize(("floor", "best"), [(0.65, "brief"), (0.9, "careful"), (1, "careful")])
def test_the_floor_rules_out_a_cheap_guess(kind, floor, best):
    assert set(choose(fit(kind, min_accuracy=floor), NEW)) == {best}


def test_an_unseen_task_goes_by_all_tasks_and_is_flagged(kind):
    router, unseen = fit(kind, alpha=0.2), planted.questions(3, tasks=["diameter"])
    assert choose(router, unseen) == ["brief"] * 3
    assert "'diameter'" in router.unfamiliar(unseen[0])
    assert router.unfamiliar(NEW[0]) is None


def test_a_trf_that_was_never_asked_is_never_chosen(kind):
    outcomes = planted.outcomes(
        planted.questions(40), planted.trade_off, keep=lambda rows: rows[rows["trf"] != "guess"]
    )
    assert set(choose(fit(kind, outcomes), NEW)) == {"brief"}


def test_a_trf_that_got_mostly_easy_questions_gains_nothing_by_it(kind):
    def law(question):
        easy = 1 - (question.nodes - 5) / 18
        return {"better": (easy, 9), "worse": (0.8 * easy, 9)}

    asked = planted.questions(300)
    spared = [q.id for at, q in enumerate(asked) if q.nodes > 9 and at % 10]
    outcomes = planted.outcomes(
        asked, law, k=3, keep=lambda r: r[(r["trf"] == "better") | ~r["question_id"].isin(spared)]
    )
    assert outcomes.accuracy["worse"].mean() > outcomes.accuracy["better"].mean()
    assert set(choose(fit(kind, outcomes), NEW)) == {"better"}


def test_odd_graphs_and_empty_batches_are_routed(kind):
    odd = [
        Question("cycle", SmallGraph(1, ())),
        Question("cycle", SmallGraph(2, ((0, 0, -3.5), (0, 1, 1e99)))),
    ]
    assert choose(fit(kind, alpha=2), odd) == ["guess"] * 2
    assert fit(kind).scores([]).shape == (0, 3)


def test_a_saved_router_gives_the_same_scores(kind, tmp_path):
    router = fit(kind, min_accuracy=0.65)
    router.save(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["router.json"]
    loaded = load_router(tmp_path)
    pd.testing.assert_frame_equal(loaded.scores(NEW), router.scores(NEW), check_exact=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4}, "format version 4.*\nUpgrade"),
        ({"kind": "forest"}, "Unknown kind of router 'forest'"),
        ({"trfs": ["one"]}, "damaged"),
        ({"tasks": None}, "damaged"),
    ],
)
def test_a_newer_or_damaged_router_is_refused(kind, tmp_path, change, message):
    fit(kind).save(tmp_path)
    file = tmp_path / "router.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(UserError, match=message):
        load_router(tmp_path)
