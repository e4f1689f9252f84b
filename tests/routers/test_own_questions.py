"""Routing the user's own questions, which may all be about one graph."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dynamictrf.question import KnownAnswer, Question, SmallGraph
from dynamictrf.routers.base import choose, fit_router, load_router
from dynamictrf.routers.training import train_routers
from dynamictrf.routers.validation import is_validation
from dynamictrf.settings.router import RouterSettings
from tests.support import planted

NAMES = tuple(f"service {number}" for number in range(100))
EDGES = tuple((node, (node + 1) % 100) for node in range(100))
WORDINGS = {
    "count": ("How many services call {}?", "What is the number of callers of {}?"),
    "owner": ("Who owns {}?", "Which team is the owner of {}, as things stand today?"),
}
ASKED = [
    Question(
        "own",
        SmallGraph(100, EDGES, names=NAMES, about=(node,)),
        text.format(name),
        KnownAnswer((kind,)),
    )
    for node, name in enumerate(NAMES)
    for kind, texts in WORDINGS.items()
    for text in texts
]


def by_kind(question):
    counting = question.known.values == ("count",)
    return {"picture": (0.9 if counting else 0.2, 10), "text": (0.2 if counting else 0.9, 10)}


OUTCOMES = planted.outcomes(ASKED, by_kind)


def test_rewordings_share_a_side_and_one_graph_has_both():
    sides = np.reshape([is_validation(question, 0.2) for question in ASKED], (-1, 2))
    assert (sides[:, 0] == sides[:, 1]).all()
    assert 25 < sides[:, 0].sum() < 55


def test_the_text_decides_where_the_graph_and_the_label_are_the_same():
    trained = train_routers(OUTCOMES, RouterSettings(kind="outcome"))
    unanswered = [replace(question, known=KnownAnswer()) for question in ASKED[:4]]
    assert choose(trained.routers["outcome"], unanswered) == ["picture"] * 2 + ["text"] * 2
    assert trained.validation["outcome"] > 1.3 * trained.validation["lookup"]


@pytest.mark.parametrize(("outcomes", "version"), [(OUTCOMES, 2), (None, 1)])
def test_only_a_router_that_reads_text_needs_format_2(tmp_path, outcomes, version):
    plain = planted.questions(5)
    outcomes = outcomes or planted.outcomes(plain, planted.crossed)
    fit_router("outcome", outcomes, RouterSettings(alpha=0.5)).save(tmp_path)
    assert json.loads((tmp_path / "router.json").read_text())["format_version"] == version
    one_way = plain[0].with_graph(directed=True)
    assert len(choose(load_router(tmp_path), [ASKED[0], plain[0], one_way])) == 3


@pytest.mark.parametrize(
    ("folder", "questions", "scores"),
    [
        (
            "format-1",
            planted.questions(2, seed=5)[:2],
            [[-0.016147, 0.350873], [-0.26539, 0.443257]],
        ),
        ("format-2", ASKED[1:3], [[0.379166, -0.247582], [-0.28874, 0.475849]]),
    ],
)
def test_a_router_of_each_format_scores_as_when_it_was_saved(folder, questions, scores):
    router = load_router(Path(__file__).parent / folder)
    assert router.scores(questions).to_numpy() == pytest.approx(np.array(scores), abs=1e-6)
