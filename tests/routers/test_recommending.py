"""The default objective, and a small run of the simulation of what is served."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.routers import served
from dynamictrf.gre import Objective, Outcomes, bill
from dynamictrf.routers.base import choose, fit_router, load_router
from dynamictrf.routers.recommending import recommend
from dynamictrf.settings.model import Model
from dynamictrf.settings.router import RouterSettings
from tests.support import planted
from tests.support.replies import own

ROUTES = ["triples", "direct"]


@pytest.mark.parametrize(
    ("accuracy", "cost", "best"),
    [
        ([0.9, 0.875], [5000, 0], 0),
        ([0.9, 0.9, 0.9], [100, 99, 101], 1),
        ([0.9, 0.895], [100, 50], 1),
        ([0.9, 0.895], [100, 90], 0),
    ],
)
def test_the_bill_decides_only_between_routes_that_are_about_as_accurate(accuracy, cost, best):
    assert Objective().scores(np.array(accuracy), np.array(cost)).argmax() == best


@pytest.mark.parametrize(
    ("prices", "expected"),
    [({}, 60), ({"price_in": 0, "price_out": 0}, 60), ({"price_in": 3, "price_out": 3}, 210)],
)
def test_the_bill_counts_input_with_or_without_prices(prices, expected):
    assert bill(200, 10, Model(provider="openai", name="m", **prices)) == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["lookup", "outcome"])
def test_a_saved_router_goes_by_accuracy_then_the_bill_or_by_gre_on_request(kind, tmp_path):
    def law(question):
        return {"guess": (0.6, 2), "picture": (1, 8), "text": (1, 12)}

    def with_bill(rows):
        return rows.assign(bill=rows["tokens"] + 200 * (rows["trf"] == "picture"))

    asked = planted.questions(30)
    fit_router(kind, planted.outcomes(asked, law, keep=with_bill), RouterSettings()).save(tmp_path)

    assert set(choose(load_router(tmp_path), asked)) == {"text"}
    assert set(choose(load_router(tmp_path), asked, alpha=0.1)) == {"picture"}


@pytest.mark.parametrize("third", [0, 0.5, 1])
def test_of_two_trfs_that_are_always_right_the_cheaper_is_recommended(third):
    skills = {"set": (1, 100), "list": (1, 4), "matrix": (third, 9)}
    probe = planted.outcomes(planted.questions(60, tasks=["cycle"]), lambda question: skills)

    advice = recommend(probe, None, {}, RouterSettings(), {}).advice("cycle")

    assert advice.trf == "list" and advice.accuracy > 0.97


@pytest.mark.parametrize(
    ("others", "own_right", "is_served"), [(15, 15, True), (0, 15, False), (60, 4, False)]
)
def test_a_small_task_gets_direct_on_its_own_lead_once_all_tasks_together_pass(
    others, own_right, is_served
):
    def question(task, number, right):
        asked = own(f"Who owns {task} {number}?", "Ann", [(f"{task} {number}", "Ann")])
        return replace(asked, task=task, direct=("Ann" if right else "Bo",))

    asked = [question("small", n, n < own_right) for n in range(15)]
    asked += [question("other", n, True) for n in range(others)]
    by_id = {question.id: question for question in asked}
    rows = pd.DataFrame({"question_id": list(by_id), "trf": "triples", "tokens": 5})
    rows["correct"] = rows.index % 3 == 0
    probe, held_out = (
        Outcomes.from_samples({i: by_id[i] for i in part["question_id"]}, part, ROUTES)
        for part in (rows[::2], rows[1::2])
    )

    advice = recommend(probe, held_out, {}, RouterSettings(), {}).advice("small")

    assert (advice.direct is not None) == is_served


def test_a_router_that_left_the_plain_trf_on_no_held_out_question_is_not_served():
    def law(question):
        return {"set": (question.nodes <= 12, 9), "list": (question.nodes > 12, 9)}

    asked = planted.questions(120, tasks=["cycle"])
    held_out = [question for question in asked[60:] if question.nodes <= 12]
    routes = {"outcome": {q.id: "list" if q.nodes > 12 else "set" for q in asked}}
    probe, small, both = (
        planted.outcomes(some, law) for some in (asked[:60], held_out, asked[60:])
    )

    advised = (recommend(probe, tested, routes, RouterSettings(), {}) for tested in (small, both))

    assert [each.advice("cycle").trf for each in advised] == ["set", None]


@pytest.mark.parametrize("is_right", [True, False])
def test_queries_that_are_wrong_on_whole_counts_are_not_given_the_cut_ones(is_right):
    asked = [own(f"How many does Team {n} own?", "1", [(f"Team {n}", "x")]) for n in range(30)]
    rows = [(q.id, "triples", True) for q in asked] + [(q.id, "query", is_right) for q in asked]
    table = pd.DataFrame(rows, columns=["question_id", "trf", "correct"]).assign(tokens=5)
    probe = Outcomes.from_samples({q.id: q for q in asked}, table, ["triples", "query"])

    advice = recommend(probe, None, {}, RouterSettings(), {}).advice(asked[0].task)

    assert advice.queries == is_right


def test_in_simulated_worlds_the_served_route_is_safe_and_keeps_the_gain():
    figures = served.summary(range(8), (20, 500))

    assert (figures["worlds that lose 3 points"] < 5).all()
    assert figures.loc[("evaluated", 500), "share of the best TRFs' gain"] > 90
    assert abs(figures.loc[("evaluated", 500), "expected less true"]) < 2
