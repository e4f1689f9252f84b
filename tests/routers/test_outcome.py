import numpy as np
import pytest

from dynamictrf.question import Question, SmallGraph, TaskInputs
from dynamictrf.routers.base import choose, fit_router
from dynamictrf.routers.features import measure
from dynamictrf.routers.outcome import best_price, trace_frontier
from dynamictrf.settings.router import RouterSettings
from tests.support import planted

ASKED, NEW = planted.questions(200), planted.questions(200, seed=1)


def fit(outcomes, kind="outcome", **settings):
    return fit_router(kind, outcomes, RouterSettings(**{"alpha": 0.5} | settings))


def growing(question):
    return {"short": (0.9 - question.nodes / 30, 10), "long": (0.9, 10 * question.nodes)}


@pytest.fixture(scope="module")
def router():
    return fit(planted.outcomes(ASKED, growing, k=5))


@pytest.mark.parametrize("coverage", [1, 0.5])
def test_one_sample_is_enough_to_learn_task_and_size(coverage):
    outcomes = planted.outcomes(
        ASKED, planted.crossed, keep=lambda rows: rows.sample(frac=coverage, random_state=0)
    )
    assert planted.true_gre(fit(outcomes, "lookup"), NEW, planted.crossed) < 60
    assert planted.true_gre(fit(outcomes), NEW, planted.crossed) > 90


def test_it_learns_a_preference_that_no_straight_line_describes():
    def middling(question):
        return {"a": (0.9 if 10 <= question.nodes <= 15 else 0.2, 1), "b": (0.55, 1)}

    best = 100 * np.mean([max(middling(question).values())[0] for question in NEW])
    assert planted.true_gre(fit(planted.outcomes(ASKED, middling, k=3)), NEW, middling) > best - 3


def test_on_thin_data_where_only_noise_varies_it_does_as_well_as_the_lookup():
    def flat(question):
        return {"a": (0.7, 10), "b": (0.5, 10), "c": (0.5, 10)}

    losses = []
    for seed in range(20):
        outcomes = planted.outcomes(planted.questions(40, seed), flat, seed=seed)
        ours, lookup = (
            planted.true_gre(fit(outcomes, k), NEW, flat) for k in ("outcome", "lookup")
        )
        losses.append(lookup - ours)
    assert np.mean(losses) < 0.5  # Of the 20 points between the TRFs.


def test_its_explanation_is_close_to_the_truth(router):
    explained = router.explain(NEW)
    truth = np.array([growing(NEW[row.question])[row.trf] for row in explained.itertuples()])
    assert np.abs(explained["accuracy"] - truth[:, 0]).mean() < 0.03
    assert np.abs(explained["tokens"] / truth[:, 1] - 1).mean() < 0.03


def test_a_route_does_not_depend_on_the_rest_of_the_batch(router):
    together = router.scores(NEW).to_numpy()
    for position in (0, 7, 399):
        assert (router.scores([NEW[position]]).to_numpy() == together[position]).all()


def test_a_token_budget_takes_the_most_accurate_trf_that_fits(router):
    small, large = (next(q for q in NEW if q.nodes == nodes) for nodes in (8, 18))
    assert list(router.scores_within([small, large], 120).idxmax(axis=1)) == ["long", "short"]
    assert list(router.scores_within([small, large], 2).idxmax(axis=1)) == ["short", "short"]


@pytest.mark.parametrize("alpha", [0, 0.1, 0.3, 0.5, 1, 2])
def test_one_price_a_task_finds_the_best_of_all_routings(alpha):
    rng = np.random.default_rng(0)
    accuracy, tokens = rng.uniform(0.05, 1, (7, 3)), rng.uniform(5, 300, (7, 3))
    rows = np.arange(7)

    def task_gre(choices):
        return accuracy[rows, choices].mean(-1) / tokens[rows, choices].mean(-1) ** alpha

    price = best_price(trace_frontier(accuracy, tokens, None), alpha)
    best = task_gre(np.array(list(np.ndindex(*[3] * 7)))).max()
    assert task_gre((accuracy - price * tokens).argmax(axis=1)) == pytest.approx(best)


def test_it_maximises_task_gre_rather_than_each_questions_own():
    """On a small graph the guess has the higher GRE, but its saving is lost in the task's mean."""

    def law(question):
        if question.nodes <= 12:
            return {"guess": (0.4, 2), "work": (0.95, 40)}
        return {"guess": (0.05, 400), "work": (0.9, 400)}

    assert set(choose(fit(planted.outcomes(ASKED, law, k=3)), NEW)) == {"work"}


def test_a_far_out_graph_is_flagged_and_predicted_as_one_at_the_edge(router):
    huge = Question("cycle", SmallGraph(500, tuple((i, i + 1) for i in range(499))))
    assert "nodes 500, against 5 to 20" in router.unfamiliar(huge)
    assert router.explain([huge])["tokens"].max() < 300
    assert not any(map(router.unfamiliar, NEW))


def test_its_features_cannot_tell_the_answer():
    ring = Question(
        "connectivity",
        SmallGraph(6, ((0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 0))),
        TaskInputs(source=0, target=3),
    )
    triangles = ring.with_graph(edges=((0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3))).with_answer(
        "no"
    )
    star = Question("node_degree", SmallGraph(4, ((0, 1), (0, 2), (0, 3))), TaskInputs(source=0))
    assert (measure([ring, star]) == measure([triangles, star.with_inputs(source=1)])).all()


@pytest.mark.parametrize("count", [1, 2, 30])
@pytest.mark.parametrize("law", [{"a": (0, 0)}, {"a": (0, 5), "b": (1, 10**7)}])
def test_degenerate_data_gives_finite_scores(count, law):
    router = fit(planted.outcomes(ASKED[:count], lambda question: law), alpha=0)
    assert np.isfinite(router.scores(NEW, 0.5)).all(axis=None)
    assert set(choose(router, NEW)) == {max(law)}


def test_a_task_borrows_from_the_others_for_a_trf_that_it_lacks():
    cycles = {question.id for question in ASKED if question.task == "cycle"}
    outcomes = planted.outcomes(
        ASKED,
        planted.trade_off,
        keep=lambda rows: rows[~(rows["question_id"].isin(cycles) & (rows["trf"] == "careful"))],
    )
    careful = fit(outcomes).explain(NEW[:1]).set_index("trf").loc["careful"]
    assert careful["accuracy"] > 0.85
    assert careful["tokens"] == pytest.approx(400, rel=0.25)


def test_a_trf_is_chosen_only_for_a_task_on_which_it_was_tried():
    def law(question):
        return {"usual": (0.6, 50), "odd": (1.0, 5)}

    def once_on_colouring(rows):
        unasked = [question.id for question in ASKED if question.task == "colouring"][1:]
        return rows[(rows["trf"] == "usual") | ~rows["question_id"].isin(unasked)]

    router = fit(planted.outcomes(ASKED, law, keep=once_on_colouring))
    for scores in (router.scores(NEW), router.scores_within(NEW, 10)):
        chosen = {(q.task, trf) for q, trf in zip(NEW, scores.idxmax(axis=1), strict=True)}
        assert chosen == {("cycle", "odd"), ("colouring", "usual")}
