from math import sqrt

import numpy as np
import pandas as pd
import pytest

from dynamictrf.evaluation.result_grid import ResultGrid, build_result_grid, honest_ideal, ideal
from dynamictrf.evaluation.score_tables import score_tables
from dynamictrf.evaluation.scorer import Scorer
from dynamictrf.problems import PROBE_TASKS
from tests.support.evidence import answers, evidence, questions, route

# Table 5 of the DynamicTRF paper (arXiv 2508.06345): Acc, Tok and GRE for each of its seven tasks.
TABLE_5 = """
78.5 8.4 27.1   80.0 8.0 28.3   12.3 346.0 0.7  14.5 146.3 1.2  7.5 410.2 0.4   91.2 244.3 5.8  13.3 40.0 2.1
95.1 7.7 34.3   87.1 8.0 30.8   3.0 30.0 0.5    20.0 130.1 1.8  10.8 387.4 0.5  87.2 280.0 5.2  11.1 40.0 1.8
89.7 8.2 31.3   70.7 8.0 25.0   3.0 30.0 0.5    18.2 153.5 1.5  8.1 421.3 0.4   88.2 271.6 5.3  14.4 40.0 2.3
96.0 8.1 33.6   60.5 8.0 21.4   3.0 30.0 0.5    17.3 150.5 1.4  8.1 389.2 0.4   82.9 295.3 4.8  4.4 74.0 0.5
94.8 8.1 33.3   85.1 7.0 32.2   7.0 120.0 0.6   25.5 168.7 2.0  8.1 386.1 0.4   84.0 302.9 4.8  12.2 40.0 1.9
92.5 273.3 5.6  52.7 480.6 2.4  36.6 224.2 2.4  54.6 566.0 2.3  25.3 362.9 1.3  69.5 370.1 3.6  50.0 124.9 4.5
89.0 218.2 6.0  53.2 359.7 2.8  34.2 206.3 2.4  55.5 518.9 2.4  24.2 400.7 1.2  65.8 410.8 3.2  50.0 107.0 4.8
79.9 233.7 5.2  52.7 417.1 2.6  6.8 378.1 0.4   34.5 591.8 1.4  17.2 402.9 0.9  60.4 407.3 3.0  31.1 160.9 2.5
96.1 38.8 15.4  89.3 75.9 10.3  41.4 176.1 3.1  68.4 499.1 3.1  36.6 385.2 1.9  92.0 233.6 6.0  61.1 76.3 7.0
100 7.9 35.6    100 7.1 37.6    44.5 268.0 2.7  81.8 223.4 5.5  53.8 380.0 2.8  100 181.7 7.4   76.7 72.2 9.0
"""  # noqa: E501


def scorer_of(tasks, graphs, correct, tokens, k=1):
    """`correct` and `tokens` have a column per method."""
    rows = pd.DataFrame({"domain": "in", "set": "s", "task": tasks, "graph": graphs})
    measures = {"correct": pd.DataFrame(correct), "tokens": pd.DataFrame(tokens)}
    kinds = dict.fromkeys(measures["correct"], "trf")
    return Scorer(ResultGrid(rows, kinds, measures, {}, None, {}), alpha=0.5, k=k)


def test_the_tables_recompute_all_70_gre_cells_of_the_papers_table_5():
    accuracy, tokens, printed = np.array(TABLE_5.split(), float).reshape(10, 7, 3).T
    # Two unlike questions a task, so that a mean of each question's GRE would not pass.
    correct = np.vstack([accuracy + (gap := np.minimum(accuracy, 100 - accuracy)), accuracy - gap])
    lengths = np.vstack([tokens * 0.5, tokens * 1.5])
    names = [f"row {number}" for number in range(10)]
    scorer = scorer_of(
        PROBE_TASKS * 2,
        range(14),
        pd.DataFrame(correct / 100, columns=names),
        pd.DataFrame(lengths, columns=names),
    )

    (table,) = score_tables(scorer.results())

    shown = np.array([[float(cell.text) for cell in row[4::2]] for row in table.rows])
    assert shown.shape == (10, 7)
    assert np.abs(shown - printed.T).max() <= 0.15


def test_intervals_cover_the_truth_about_95_percent_of_the_time():
    """Each graph has its own difficulty and five questions, as in the connectivity benchmark."""
    rng, trials, graphs = np.random.default_rng(0), 300, 40
    ids = np.repeat(np.arange(2 * graphs), 5)
    tasks = np.where(ids < graphs, "connectivity", "cycle")
    correct, tokens = {}, {}
    for trial in range(trials):
        ease, length = rng.beta(2, 1, 2 * graphs)[ids], rng.gamma(4, 25, 2 * graphs)[ids]
        for name, skill, brevity in (("a", 1.0, 0.25), ("b", 0.75, 1.0)):
            correct[f"{name}{trial}"] = rng.binomial(3, skill * ease) / 3
            tokens[f"{name}{trial}"] = brevity * length * rng.gamma(9, 1 / 9, len(ids))
    scorer = scorer_of(tasks, ids, correct, tokens, k=3)
    results = scorer.results().query("method.str.startswith('a')")
    gains = pd.concat(scorer.compare(f"a{trial}", f"b{trial}") for trial in range(trials))

    def coverage(rows, name, truth):
        return ((rows[f"{name}_low"] <= truth) & (truth <= rows[f"{name}_high"])).mean()

    found = {
        "accuracy": coverage(results.query("task != 'overall'"), "accuracy", 2 / 3),
        "gre": coverage(results.query("task != 'overall'"), "gre", 200 / 3 / 5),
        "overall gre": coverage(results.query("task == 'overall'"), "gre", 200 / 3 / 5),
        "difference": coverage(gains.query("task != 'overall'"), "accuracy_gain", 1 / 6),
        "ratio": coverage(gains.query("task == 'overall'"), "gre_ratio", 2 / 0.75),
    }
    print(found)
    assert all(0.92 <= share <= 0.98 for share in found.values()), found


def test_more_questions_about_the_same_graphs_do_not_narrow_an_interval():
    right = np.arange(20) % 2.0

    def width(copies):
        graphs = np.repeat(np.arange(20), copies)
        row = (
            scorer_of("cycle", graphs, {"a": right[graphs]}, {"a": graphs + 9.0}).results().iloc[0]
        )
        return row["accuracy_high"] - row["accuracy_low"]

    assert width(10) == pytest.approx(width(1))
    assert width(1) > 0.4


def test_too_few_graphs_give_no_interval_rather_than_a_false_one():
    row = scorer_of("cycle", range(9), {"a": [1.0] * 9}, {"a": [4.0] * 9}).results().iloc[0]

    assert row["gre"] == 50
    assert row[["accuracy_low", "gre_high"]].isna().all()


def test_twenty_right_out_of_twenty_still_leaves_doubt():
    row = scorer_of("cycle", range(20), {"a": [1.0] * 20}, {"a": [4.0] * 20}).results().iloc[0]

    assert row["accuracy_low"] == pytest.approx(0.8316, abs=1e-4)  # Clopper and Pearson's bound
    assert row["gre_low"] == pytest.approx(83.16 / 2, abs=0.01)


def test_overall_gre_is_a_geometric_mean_that_marks_a_zero_and_skips_an_unsolved_task():
    correct = {"even": [1.0, 0.25, 0.0], "blank": [1.0, 0.0, 0.0]}
    tokens = {"even": [4.0, 4.0, 900.0], "blank": [4.0, 4.0, 1.0]}
    scorer = scorer_of(["cycle", "matching", "max_flow"], range(3), correct, tokens)

    overall = scorer.results().query("task == 'overall'").set_index("method")

    assert [scope.task for scope in scorer.unsolved] == ["max_flow"]
    assert overall["gre"].to_dict() == pytest.approx({"even": 25, "blank": sqrt(50 * 0.5)})
    assert overall["floored"].to_dict() == {"even": False, "blank": True}


def test_a_missing_reply_is_left_out_and_a_difference_uses_the_shared_questions():
    correct = {"a": [1.0, 1.0, np.nan, np.nan], "b": [1.0, 1.0, 0.0, 0.0]}
    scorer = scorer_of("cycle", range(4), correct, pd.DataFrame(correct) * 0 + 4)

    results, gain = scorer.results(), scorer.compare("a", "b").iloc[0]

    assert results.iloc[0][["accuracy", "questions", "asked"]].tolist() == [1, 2, 4]
    assert (gain["accuracy_gain"], gain["questions"]) == (0, 2)
    assert score_tables(results)[0].rows[0][1].text == "100.0 (4.0)*"


def test_ideal_routing_profits_from_luck_and_the_honest_one_does_not():
    flips = np.random.default_rng(0).integers(2, size=(4000, 8, 3)).astype(float)
    tokens = np.full(flips.shape, 8.0)

    assert ideal(flips, tokens, 0.5)["correct"].mean() > 0.85
    assert honest_ideal(flips, tokens, 0.5)["correct"].mean() == pytest.approx(0.5, abs=0.02)


def test_ideal_routing_takes_the_briefest_when_nothing_is_right_and_skips_a_gap():
    correct = np.array([[[0.0], [0.0]], [[1.0], [np.nan]]])
    tokens = np.array([[[90.0], [5.0]], [[4.0], [np.nan]]])

    picked = ideal(correct, tokens, 0.5)

    assert picked.iloc[0].tolist() == [0, 5]
    assert picked.iloc[1].isna().all()


def test_a_router_is_scored_on_the_stored_replies_of_the_trfs_that_it_chose():
    asked = questions("cycle", 4)
    rows = answers(asked, {"set": (1, 100), "list": (0, 10)}, k=1)
    mixed = route("outcome router", asked, lambda q: "set" if q is asked[0] else "list")

    result_grid = build_result_grid(evidence({"s": asked}, rows, [mixed]))

    assert result_grid.measures["correct"]["outcome router"].tolist() == [1, 0, 0, 0]
    assert result_grid.measures["tokens"]["outcome router"].tolist() == [100, 10, 10, 10]
    assert result_grid.named("ideal") == ["ideal routing"]  # One sample cannot both pick and score.
