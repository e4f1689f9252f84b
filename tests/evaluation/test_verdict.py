from dataclasses import replace

import numpy as np
import pytest

from dynamictrf.evaluation.result_grid import build_result_grid
from dynamictrf.evaluation.scorer import Scorer
from dynamictrf.evaluation.verdict import judge
from tests.support.evidence import answers, evidence, questions, route


def verdict_on(
    truths,
    *,
    router="list",
    lookup="matrix",
    graphs=60,
    tasks=("connectivity",),
    asked=(),
    change=None,
    **settings,
):
    asked = asked or [question for task in tasks for question in questions(task, graphs)]
    routes = [route("lookup router", asked, lookup), route("outcome router", asked, router)]
    facts = evidence({"s": asked}, answers(asked, truths, k=3), routes, router=settings)
    facts = replace(facts, answers=change(facts.answers)) if change else facts
    scorer = Scorer(build_result_grid(facts), alpha=0.5, k=3)
    return judge(facts, scorer, scorer.results())


def test_a_cheaper_route_that_is_as_accurate_is_a_gain_with_its_tokens_and_dollars():
    verdict = verdict_on({"set": (1, 100), "list": (1, 4), "matrix": (1, 16)})

    assert (verdict.headline, verdict.use) == ("A clear gain", "list")
    assert verdict.sentence == (
        'For made-up, always send "list": 100% right at $0.29 for 1,000 questions, against 100% '
        'right at $1.25 for 1,000 questions with "set".'
    )
    assert dict(zip(verdict.table.head, (c.text for c in verdict.table.rows[0]), strict=True)) == {
        "task": "connectivity",
        "use": "list",
        "finding": "better",
        "accuracy": "100% → 100%",
        "input tokens": "100 → 100",
        "reply tokens": "100 → 4",
        "$ for 1,000": "1.25 → 0.29",
        "seconds": "2.50 → 0.58",
    }
    assert verdict.warnings == []


def test_a_more_accurate_route_that_costs_more_is_a_trade_with_its_price():
    verdict = verdict_on({"set": (0.7, 4), "list": (1, 104), "matrix": (0.7, 16)})

    assert (verdict.headline, verdict.use) == ("A trade", "list")
    assert "more accurate, and costs $1.00 more for 1,000 questions" in verdict.certainty
    assert "Each further right answer costs $0.002" in verdict.certainty


def test_under_gre_a_loss_on_one_task_makes_the_whole_a_trade():
    truths = {"set": (np.repeat([1, 0.6], 60), 400), "list": (np.repeat([0.8, 1], 60), 4)}

    verdict = verdict_on(truths, lookup="list", tasks=("connectivity", "cycle"), alpha=0.5)

    assert verdict.outcome == "trade" and "It loses accuracy on connectivity." in verdict.certainty
    assert [row["finding"] for row in verdict.tasks[:2]] == ["trade: less accurate", "better"]


def test_under_gre_a_task_where_the_brief_trf_guesses_keeps_the_plain_one():
    truths = {"set": (1, 400), "list": (np.repeat([1, 0.5], 60), 4)}

    verdict = verdict_on(truths, lookup="list", tasks=("connectivity", "cycle"), alpha=0.5)

    assert [row["use"] for row in verdict.tasks[:2]] == ["list", "set"]


def test_a_router_is_recommended_where_no_single_trf_matches_it():
    asked = questions("connectivity", 90)
    small = np.array([question.nodes < 20 for question in asked])
    truths = {"set": (0.6, 9), "list": (0.5 + small / 2, 9), "matrix": (1 - small / 2, 9)}

    verdict = verdict_on(truths, asked=asked, router=lambda q: "list" if q.nodes < 20 else "matrix")

    assert (verdict.use, verdict.tasks[0]["accuracy"]) == ("outcome router", 1)


def test_a_router_that_only_matches_the_lookup_is_said_to():
    verdict = verdict_on({"set": (1, 100), "list": (0.9, 16), "matrix": (0.9, 16)})

    assert "the outcome router is not shown to beat the lookup router" in verdict.notes[0]


def test_a_tiny_sample_keeps_the_plain_trf_and_says_why():
    verdict = verdict_on({"set": (1, 100), "list": (1, 4), "matrix": (1, 16)}, graphs=1)

    assert 'always send "set": there are too few graphs' in verdict.sentence
    assert verdict.more_questions == 9
    assert "as few as 1 graph a task" in verdict.warnings[-1]


def test_without_the_edge_set_the_gain_is_measured_against_the_first_trf():
    verdict = verdict_on({"matrix": (1, 16), "list": (1, 4)})

    assert (verdict.outcome, verdict.against) == ("gain", "matrix")


def test_one_thin_task_does_not_take_the_interval_from_the_others():
    asked = [*questions("connectivity", 60), *questions("cycle", 2)]

    verdict = verdict_on({"set": (1, 100), "list": (1, 4), "matrix": (1, 16)}, asked=asked)

    assert [row["use"] for row in verdict.tasks] == [
        "list",
        "set",
    ] and "95% interval" in verdict.certainty
    assert any("overall figures leave out cycle" in warning for warning in verdict.warnings)


def test_always_saying_yes_does_not_beat_chance_on_a_file_of_mostly_yes():
    made = questions("connectivity", 200)
    asked = [q for n, q in enumerate(made) if q.answer == "yes" or n < 20]
    says_yes = (np.array([question.answer == "yes" for question in asked]), 4)

    verdict = verdict_on(dict.fromkeys(["set", "list", "matrix"], says_yes), asked=asked)

    assert (verdict.outcome, verdict.use) == ("guessing", "set")
    assert 'nearly always answers "yes"' in verdict.warnings[0]
    assert verdict.tasks[0]["finding"] == 'always answers "yes"'


def test_a_good_model_on_a_file_of_mostly_yes_is_not_accused_of_one_answer():
    made = questions("connectivity", 400)
    asked = [q for n, q in enumerate(made) if q.answer == "yes" or n < 30]

    verdict = verdict_on({"set": (1, 100), "list": (0.99, 4), "matrix": (1, 99)}, asked=asked)

    assert (verdict.use, verdict.faults) == ("list", 0)


def test_a_tie_keeps_the_plain_trf_and_says_how_many_more_questions_it_needs():
    verdict = verdict_on({"set": (0.8, 50), "list": (0.9, 60)}, lookup="list", graphs=30)

    assert (verdict.headline, verdict.use) == ("Too close to call", "set")
    assert verdict.more_questions > 60
    assert f"About {verdict.more_questions:,} more questions, beside these 30" in verdict.certainty


def test_trfs_that_are_alike_ask_for_no_more_questions():
    verdict = verdict_on(dict.fromkeys(["set", "list", "matrix"], (1, 50)))

    assert (verdict.outcome, verdict.more_questions) == ("no_gain", None)


def test_a_router_that_always_takes_the_edge_set_gains_nothing():
    verdict = verdict_on({"set": (0.9, 4), "list": (0.8, 50)}, router="set", lookup="set")

    assert (verdict.outcome, verdict.use, verdict.more_questions) == ("no_gain", "set", None)


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [
        ("finish", "length", "cut off"),
        ("finish", "refused", "refusals"),
        ("outcome", "unreadable", "read"),
    ],
)
@pytest.mark.parametrize(("questions", "place"), [(120, "(100%)"), (60, "on connectivity (100%)")])
def test_a_trf_that_is_mostly_faulty_leads_the_verdict(column, value, said, questions, place):
    def spoil(rows):
        first = rows["question_id"].isin(rows["question_id"].unique()[:questions])
        return rows.assign(**{column: rows[column].mask(first & (rows["trf"] == "matrix"), value)})

    truths = {"set": (1, 100), "list": (1, 4), "matrix": (1, 16)}
    verdict = verdict_on(truths, tasks=("connectivity", "cycle"), change=spoil)

    assert verdict.headline == "1 fault to look at before you decide"
    assert f'"matrix" {place}' in verdict.warnings[0] and said in verdict.warnings[0]


@pytest.mark.parametrize(
    ("cause", "advice"),
    [
        ("the model", "a stronger one"),
        ("reply cut off", "model.max_tokens"),
        ("abstained", "declined"),
        ("reply unreadable", "structured = true"),
        ("no node found", "aliases"),
    ],
)
def test_the_verdict_names_the_largest_cause_of_misses_and_a_change(cause, advice):
    def blame(rows):
        missed = rows.index[~rows["correct"]]
        rows.loc[missed, "cause"] = cause
        rows.loc[missed[:3], "cause"] = "answer not shown"
        return rows

    verdict = verdict_on({"set": (0.8, 4)}, router="set", lookup="set", change=blame)

    assert list(verdict.misses) == [cause, "answer not shown"]
    assert verdict.misses["answer not shown"] == 3
    assert cause in verdict.causes and advice in verdict.causes
