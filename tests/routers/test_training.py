from dataclasses import replace

import pytest

from dynamictrf.errors import UserError
from dynamictrf.gre import Objective
from dynamictrf.routers.base import choose, fit_router
from dynamictrf.routers.encoder.examples import Examples
from dynamictrf.routers.training import (
    check_router,
    learning_curve,
    train_routers,
)
from dynamictrf.routers.validation import held_out_score, is_validation, split
from dynamictrf.settings.router import RouterSettings
from tests.support import planted

ASKED = planted.questions(200)
CROSSED = planted.outcomes(ASKED, planted.crossed)
TRAINING, HELD_OUT = ([*side.questions.values()] for side in split(CROSSED, 0.2))


@pytest.fixture
def no_encoder(tmp_path):
    """Settings whose encoder is an empty folder, so that nothing is fetched."""
    return RouterSettings(encoder=str(tmp_path))


def test_a_graph_keeps_its_side_whatever_is_asked_about_it():
    sides = [is_validation(question, 0.2) for question in ASKED]
    others = [
        replace(q, task="other").with_graph(edges=q.edges[::-1]).with_inputs(source=0)
        for q in ASKED
    ]
    assert sides == [is_validation(question, 0.2) for question in others]
    assert 60 < sum(sides) < 100


def test_auto_takes_the_best_and_goes_on_without_the_encoder(no_encoder):
    check_router(no_encoder)
    trained = train_routers(CROSSED, no_encoder)
    assert (list(trained.routers), trained.chosen) == (["lookup", "outcome"], "outcome")
    assert trained.validation["outcome"] > 1.3 * trained.validation["lookup"]
    assert "Cannot load the encoder" in trained.notes[0]


def test_auto_takes_the_simpler_on_a_tie(no_encoder):
    trained = train_routers(planted.outcomes(ASKED, planted.trade_off), no_encoder)
    assert trained.validation["outcome"] == trained.validation["lookup"]
    assert trained.chosen == "lookup"


def test_an_encoder_that_was_asked_for_must_load(no_encoder):
    settings = no_encoder.model_copy(update={"kind": "encoder"})
    with pytest.raises(UserError, match="Cannot load the encoder"):
        check_router(settings)
    with pytest.raises(UserError, match="Cannot load the encoder"):
        train_routers(CROSSED, settings)


def test_routers_are_scored_on_graphs_they_have_not_seen_and_then_learn_from_all():
    def two_faced(question):
        held = is_validation(question, 0.6)
        return {"seen": (float(not held), 1), "held": (float(held), 1)}

    settings = RouterSettings(kind="outcome", validation=0.6)
    trained = train_routers(planted.outcomes(ASKED, two_faced), settings)
    assert max(trained.validation.values()) < 5
    assert set(choose(trained.routers["lookup"], ASKED)) == {"held"}


@pytest.mark.parametrize("kind", ["auto", "encoder"])
@pytest.mark.parametrize("asked", [TRAINING[:5], HELD_OUT[:5]], ids=["training", "validation"])
def test_with_labels_on_one_side_only_it_falls_back_to_the_lookup(no_encoder, kind, asked):
    settings = no_encoder.model_copy(update={"kind": kind})
    trained = train_routers(planted.outcomes(asked, planted.crossed), settings)
    assert (trained.chosen, trained.validation) == ("lookup", {})
    assert "too few labels" in trained.notes[-1]


def test_with_no_right_reply_it_says_so():
    outcomes = planted.outcomes(ASKED[:30], lambda question: {"a": (0, 5), "b": (0, 9)})
    trained = train_routers(outcomes, RouterSettings(kind="outcome"))
    assert trained.chosen == "lookup"
    assert "No training reply is right" in trained.notes[0]


def test_labels_keep_ties_and_leave_out_the_unanswered_and_the_incomplete():
    tied, unanswered, incomplete = TRAINING[:3]

    def law(question):
        right = float(question is not unanswered)
        return {"a": (right, 4), "b": (right, 4), "c": (right, 9)}

    outcomes = planted.outcomes([tied, unanswered, incomplete], law, 2, keep=lambda r: r[:-1])
    labels = Examples.of(outcomes, RouterSettings(), k=2).labels
    assert labels.to_dict("index") == {tied.id: {"a": True, "b": True, "c": False}}


def test_the_validation_score_is_the_geometric_mean_of_task_gre():
    outcomes = planted.outcomes(ASKED, lambda q: {"a": (1, 4 if q.task == "cycle" else 64)})
    router = fit_router("lookup", outcomes, RouterSettings())
    assert held_out_score(router, outcomes, Objective(0.5)) == pytest.approx(25)
    assert held_out_score(router, CROSSED, Objective(0.5)) is None  # No TRF in common.


def test_the_learning_curve_rises_where_there_is_something_to_learn():
    curve = learning_curve(CROSSED, RouterSettings()).pivot(index="calls", columns="kind")[
        "accuracy"
    ]
    assert (len(curve), curve.index[-1]) == (5, 2 * len(TRAINING))
    assert curve["outcome"].iloc[-1] > 1.05 * curve["outcome"].iloc[0]
    assert curve["outcome"].iloc[-1] > 1.3 * curve["lookup"].iloc[-1]


@pytest.mark.parametrize("asked", [TRAINING[:5], HELD_OUT[:5]], ids=["training", "validation"])
def test_there_is_no_curve_without_both_sides(asked):
    assert learning_curve(planted.outcomes(asked, planted.crossed), RouterSettings()).empty
