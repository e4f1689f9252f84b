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
):
    asked = asked or [question for task in tasks for question in questions(task, graphs)]
    routes = [route("lookup router", asked, lookup), route("outcome router", asked, router)]
    facts = evidence({"s": asked}, answers(asked, truths, k=3), routes)
    facts = replace(facts, answers=change(facts.answers)) if change else facts
    scorer = Scorer(build_result_grid(facts), alpha=0.5, k=3)
    return judge(facts, scorer, scorer.results())


def test_a_clear_winner_is_recommended_with_both_gains_and_their_intervals():
    verdict = verdict_on({"set": (1, 100), "list": (1, 4), "matrix": (1, 16)})

    assert (verdict.headline, verdict.use) == ("A clear gain", "outcome router")
    assert verdict.sentence == (
        "For made-up, use the outcome router: 100% right in 4 tokens a reply, against 100% in 100 "
        'for always sending "set".'
    )
    assert '5.00 times that of "set" (95% interval 5.00 to 5.00)' in verdict.certainty
    assert "2.00 times that of the lookup router (95% interval 2.00 to 2.00)" in verdict.notes[0]
    assert [cell.text for cell in verdict.table.rows[0]] == [
        "connectivity",
        "list",
        "better",
        "100% → 100%",
        "100 → 4",
        "1.00 → 1.00",
        "2.50 → 0.58",
    ]
    assert verdict.warnings == []


def test_a_brief_coin_flip_is_not_recommended_though_its_gre_is_the_highest():
    verdict = verdict_on({"set": (1, 273), "list": (0.5, 8), "matrix": (1, 273)})

    assert verdict.sentence.startswith('For made-up, always send "set": routed answers are not')
    assert [(row["use"], row["accuracy"]) for row in verdict.tasks] == [("set", 1)]


def test_a_lookup_that_wins_by_guessing_is_not_recommended():
    verdict = verdict_on({"set": (1, 400), "list": (1, 273), "matrix": (0.5, 8)})

    assert verdict.sentence.startswith("For made-up, use the outcome router")


def test_a_task_at_chance_is_named_beside_a_recommendation():
    accuracy = np.repeat([1, 0.4], 60)
    truths = {"set": (1, 400), "list": (accuracy, 4), "matrix": (1, 100)}

    verdict = verdict_on(truths, tasks=("connectivity", "cycle"))

    assert verdict.headline == "1 fault to look at before you decide"
    assert "use the outcome router, but not on cycle:" in verdict.sentence
    assert [row["finding"] for row in verdict.tasks[:2]] == ["better", "no better than chance"]
    assert verdict.warnings[0].startswith("On cycle, the outcome router is no better than chance")


def test_a_router_that_only_matches_the_lookup_is_said_to():
    verdict = verdict_on({"set": (1, 100), "list": (0.9, 16), "matrix": (0.9, 16)})

    assert verdict.warnings == [
        "The outcome router is not shown to beat the lookup router, which is simpler."
    ]


def test_the_lookup_is_recommended_where_it_clearly_wins():
    verdict = verdict_on({"set": (1, 100), "list": (1, 16), "matrix": (1, 4)})

    assert verdict.sentence.startswith("For made-up, use the lookup router")
    assert "Training chose the outcome router, which does worse" in verdict.certainty
    assert verdict.tasks[0]["use"] == "matrix"


def test_the_best_row_of_the_evaluation_is_a_note_and_not_the_recommendation():
    verdict = verdict_on({"set": (1, 100), "list": (1, 9), "matrix": (1, 16), "dot": (1, 4)})

    assert "use the outcome router" in verdict.sentence
    assert any('belongs to "dot"' in note and "flatters" in note for note in verdict.notes)


def test_a_tiny_sample_recommends_nothing_and_says_why():
    verdict = verdict_on({"set": (1, 100), "list": (1, 4), "matrix": (1, 16)}, graphs=1)

    assert verdict.sentence.startswith("There are too few graphs to tell")
    assert "(no interval)" in verdict.certainty and verdict.more_questions == 9
    assert "as few as 1 graph a task" in verdict.warnings[-1]


def test_without_the_edge_set_the_gain_is_measured_against_the_first_trf():
    verdict = verdict_on({"matrix": (1, 16), "list": (1, 4)})

    assert (verdict.outcome, verdict.against) == ("gain", "matrix")


def test_one_thin_task_does_not_take_the_interval_from_the_others():
    asked = [*questions("connectivity", 60), *questions("cycle", 2)]

    verdict = verdict_on({"set": (1, 100), "list": (1, 4), "matrix": (1, 16)}, asked=asked)

    assert "use the outcome router" in verdict.sentence and "95% interval" in verdict.certainty
    assert any("overall figures leave out cycle" in warning for warning in verdict.warnings)


def test_always_saying_yes_does_not_beat_chance_on_a_file_of_mostly_yes():
    made = questions("connectivity", 200)
    asked = [q for n, q in enumerate(made) if q.answer == "yes" or n < 20]
    says_yes = (np.array([question.answer == "yes" for question in asked]), 4)

    verdict = verdict_on(dict.fromkeys(["set", "list", "matrix"], says_yes), asked=asked)

    assert verdict.sentence.startswith("No router can be recommended")
    assert 'nearly always answers "yes"' in verdict.warnings[0]
    assert verdict.tasks[0]["finding"] == 'always answers "yes"'


def test_a_routers_fixed_answer_is_told_though_the_edge_set_is_recommended():
    asked = questions("connectivity", 60)
    says_yes = (np.array([question.answer == "yes" for question in asked]), 4)

    verdict = verdict_on({"set": (1, 273), "list": says_yes, "matrix": says_yes}, asked=asked)

    assert (verdict.use, verdict.faults) == ("set", 1)
    assert 'answers "yes" in "list", which the outcome router chooses' in verdict.warnings[0]


def test_a_good_model_on_a_file_of_mostly_yes_is_not_accused_of_one_answer():
    made = questions("connectivity", 400)
    asked = [q for n, q in enumerate(made) if q.answer == "yes" or n < 30]

    verdict = verdict_on({"set": (1, 100), "list": (0.99, 4), "matrix": (1, 16)}, asked=asked)

    assert (verdict.outcome, verdict.faults) == ("gain", 0)


def test_a_tie_recommends_nothing_and_says_how_many_more_questions_it_needs():
    verdict = verdict_on(dict.fromkeys(["set", "list", "matrix"], (0.8, 50)))

    assert (verdict.headline, verdict.use) == ("Too close to call", None)
    assert verdict.more_questions > 60
    assert f"About {verdict.more_questions:,} more questions, beside these 60" in verdict.certainty


def test_a_tie_with_a_narrow_interval_asks_for_no_more_questions():
    verdict = verdict_on(dict.fromkeys(["set", "list", "matrix"], (1, 50)))

    assert verdict.more_questions is None and "either will do" in verdict.certainty


def test_a_router_that_always_takes_the_edge_set_gains_nothing():
    verdict = verdict_on({"set": (0.9, 4), "list": (0.9, 50)}, router="set", lookup="set")

    assert (verdict.outcome, verdict.use, verdict.more_questions) == ("no_gain", "set", None)


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [("finish", "length", "cut off"), ("finish", "refused", "refusals"), ("parsed", False, "read")],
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
