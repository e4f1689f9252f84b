import numpy as np

from dynamictrf.evaluation.result_grid import build_result_grid
from dynamictrf.evaluation.scorer import Scorer
from dynamictrf.evaluation.verdict import judge
from tests.support.evidence import answers, evidence, questions, route


def verdict_on(
    truths, *, router="list", lookup="matrix", graphs=60, tasks=("connectivity",), asked=()
):
    asked = asked or [question for task in tasks for question in questions(task, graphs)]
    routes = [route("lookup router", asked, lookup), route("outcome router", asked, router)]
    facts = evidence({"s": asked}, answers(asked, truths, k=3), routes)
    scorer = Scorer(build_result_grid(facts), alpha=0.5, k=3)
    return judge(facts, scorer, scorer.results())


def test_a_clear_winner_is_recommended_with_both_gains_and_their_intervals():
    verdict = verdict_on({"set": (1, 100), "list": (1, 4), "matrix": (1, 16)})

    assert verdict.sentence == (
        "For made-up, use the outcome router: its GRE is 5.00 times that of the edge set (95% "
        "interval 5.00 to 5.00) and 2.00 times that of the lookup (95% interval 2.00 to 2.00)."
    )
    assert verdict.warnings == []


def test_a_brief_coin_flip_is_not_recommended_though_its_gre_is_the_highest():
    verdict = verdict_on({"set": (1, 273), "list": (0.5, 8), "matrix": (1, 273)})

    assert verdict.sentence.startswith("For made-up, use the edge set, as routed answers are not")
    assert "on connectivity" in verdict.warnings[0]


def test_a_lookup_that_wins_by_guessing_is_not_recommended():
    verdict = verdict_on({"set": (1, 400), "list": (1, 273), "matrix": (0.5, 8)})

    assert verdict.sentence.startswith("For made-up, use the outcome router")


def test_a_task_at_chance_is_named_beside_a_recommendation():
    accuracy = np.repeat([1, 0.4], 60)
    truths = {"set": (1, 400), "list": (accuracy, 4), "matrix": (1, 100)}

    verdict = verdict_on(truths, tasks=("connectivity", "cycle"))

    assert verdict.sentence.endswith("but on 1 task it is not shown to beat chance.")
    assert "no better than chance, or than one fixed answer, on cycle." in verdict.warnings[0]


def test_a_router_that_only_matches_the_lookup_is_said_to():
    verdict = verdict_on({"set": (1, 100), "list": (0.9, 16), "matrix": (0.9, 16)})

    assert verdict.warnings == [
        "The outcome router is not shown to beat the lookup, which is simpler."
    ]


def test_the_lookup_is_recommended_where_it_clearly_wins():
    verdict = verdict_on({"set": (1, 100), "list": (1, 16), "matrix": (1, 4)})

    assert verdict.sentence.startswith("For made-up, use the lookup: on these questions it beats")
    assert "The lookup has the higher GRE on connectivity." in verdict.warnings


def test_the_best_row_of_the_evaluation_is_a_note_and_not_the_recommendation():
    verdict = verdict_on({"set": (1, 100), "list": (1, 9), "matrix": (1, 16), "dot": (1, 4)})

    assert "use the outcome router" in verdict.sentence
    assert any("belongs to dot" in note and "flatters" in note for note in verdict.notes)


def test_a_tiny_sample_recommends_nothing_and_says_why():
    verdict = verdict_on({"set": (1, 100), "list": (1, 4), "matrix": (1, 16)}, graphs=1)

    assert verdict.sentence.startswith("There are too few graphs to tell")
    assert "(no interval)" in verdict.sentence
    assert "as few as 1 graph a task" in verdict.warnings[-1]


def test_without_the_edge_set_the_verdict_says_how_to_measure_against_it():
    verdict = verdict_on({"list": (1, 4), "matrix": (1, 16)})

    assert "edge set" not in verdict.sentence
    assert any('add "plain"' in note for note in verdict.notes)


def test_one_thin_task_does_not_take_the_interval_from_the_others():
    asked = [*questions("connectivity", 60), *questions("cycle", 2)]

    verdict = verdict_on({"set": (1, 100), "list": (1, 4), "matrix": (1, 16)}, asked=asked)

    assert "use the outcome router" in verdict.sentence and "95% interval" in verdict.sentence
    assert any("overall figures leave out cycle" in warning for warning in verdict.warnings)


def test_always_saying_yes_does_not_beat_chance_on_a_file_of_mostly_yes():
    made = questions("connectivity", 200)
    asked = [q for n, q in enumerate(made) if q.answer == "yes" or n < 20]
    says_yes = (np.array([question.answer == "yes" for question in asked]), 4)

    verdict = verdict_on(dict.fromkeys(["set", "list", "matrix"], says_yes), asked=asked)

    assert verdict.sentence.startswith("No router can be recommended")
