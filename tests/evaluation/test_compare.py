"""`compare`, on two loopback models that were probed and evaluated."""

import json

import numpy as np
import pandas as pd
import pytest

from dynamictrf.evaluation.comparison import conclude, paired
from tests.evaluation.conftest import AMPLE

pytestmark = pytest.mark.usefixtures("brief_reports")

EVALUATION = {"questions": {"per_task": 12}, "k": 1, "mode": "routed"}
PRICES = {"price_in": 0, "price_out": 10.0}


def evaluated(lab, name, **settings):
    assert not lab.buy(lab.trained(name, **EVALUATION | settings))
    lab.provider.reset()
    return lab.folder / f"{name}.toml"


def test_each_model_is_scored_on_the_routes_it_serves_and_nothing_is_bought(lab, cli):
    lab.strengths = set()
    old = evaluated(lab, "old", model=PRICES, probe=AMPLE)
    lab.strengths = {("connectivity", "list"), ("cycle", "matrix")}
    new = evaluated(lab, "new", model=PRICES, questions={"per_task": 14}, probe=AMPLE)

    found = json.loads(cli("compare", old, new, "--json").out)

    overall = found["overall"]
    assert (overall["questions"], found["more_accurate"], found["cheaper"]) == (24, None, "b")
    assert [overall["tokens"][side]["value"] for side in ("a", "b", "difference")] == [100, 4, -96]
    assert overall["usd_per_1000"]["a"]["value"] == pytest.approx(1)
    assert overall["usd_per_right_answer"]["b"]["value"] == pytest.approx(0.00004)
    assert overall["accuracy"]["difference"]["low"] < -0.1  # Though every reply was right.
    assert found["warnings"] == [
        "new: Left out, as the other does not ask them: 4 of its 28 questions."
    ]
    text = cli("compare", old, new).out
    assert "new costs $0.96 less for 1,000 questions" in text and "$ for a right answer" in text

    lab.write("new", probe=AMPLE, **EVALUATION | {"questions": {"per_task": 14}})
    lab.write("old", model=PRICES, probe=AMPLE, router={"alpha": 0}, **EVALUATION | {"k": 2})
    found = json.loads(cli("compare", old, new, "--json").out)
    assert found["cheaper"] is found["overall"]["usd_per_1000"]["b"]["value"] is None
    for said in (
        "new: It has no price",
        "old: 24 of 48 replies are missing",
        "alpha = 0",
    ):
        assert said in " ".join(found["warnings"])
    assert lab.provider.calls == []


def test_own_questions_are_shared_only_where_both_files_expect_the_same_answer(lab, cli):
    def write(name, changed):
        edges = [["Ledger", "owned by", "Payments"]]
        rows = (
            {"question": f"Who owns Shop {n}?", "graph": "map.csv"}
            | {"answer": "Billing" if n < changed else "Payments"}
            for n in range(12)
        )
        edges += [[f"Shop {n}", "owned by", "Payments"] for n in range(12)]
        lines = ["head,relation,tail", *map(",".join, edges), "Till,owned by,Billing"]
        (lab.folder / "map.csv").write_text("\n".join(lines))
        (lab.folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return evaluated(lab, name, questions={"file": f"{name}.jsonl"}, no_graph=False)

    lab.provider.responder = lambda call: "<answer>Payments</answer>"

    found = json.loads(cli("compare", write("old", 0), write("new", 2), "--json").out)

    assert (found["overall"]["questions"], found["overall"]["accuracy"]["b"]["value"]) == (10, 1)


def test_what_stops_a_comparison_is_named_with_the_way_out(lab, cli):
    def refusal():
        ran = cli("compare", old, lab.folder / "new.toml")
        assert ran.status == 2 and not ran.out
        return ran.err

    old = evaluated(lab, "old")
    assert "new.toml does not exist" in refusal()
    lab.write("new")
    assert "new.toml: new has no router" in refusal()
    lab.trained("new", **EVALUATION)
    assert "no replies to the 24 shared questions" in refusal()
    lab.write("new", questions={"per_task": 2, "seed": 77})
    assert "share no evaluation question" in refusal()
    lab.write("new", model={"name": "newer"})
    assert "new.toml: Version 1 was trained for" in refusal()
    assert "Name two experiments" in cli("compare", old, old).err
    assert lab.provider.calls == []


def test_a_copy_is_never_taken_for_a_second_model(lab, cli):
    old, copy = evaluated(lab, "old"), lab.folder / "copy.toml"
    old.write_text(f'name = "old"\n{old.read_text()}')
    copy.write_text(old.read_text().replace('name = "old",', 'name = "newer",'))
    ran = cli("compare", old, copy)
    assert ran.status == 2 and 'are one experiment, "old"' in ran.err

    lab.trained("twin", model={"name": "old"}, **EVALUATION)
    ran = cli("compare", old, lab.folder / "twin.toml")
    assert ran.status == 2 and "same replies" in ran.err


@pytest.mark.parametrize(
    ("accuracy", "usd", "count", "opening"),
    [
        (0.9, 0.001, 300, "Move to new: it is"),
        (0.9, 0.003, 300, "A trade: new is"),
        (0.3, 0.003, 300, "Stay with old: it is"),
        (0.0, 0.001, 300, "A trade: old is"),
        (0.6, 0.002, 300, "Too close to call"),
        (0.9, 0.001, 4, "Too few to tell"),
    ],
)
def test_the_verdict_weighs_accuracy_and_cost(accuracy, usd, count, opening):
    rng = np.random.default_rng(0)
    a, b = (
        pd.DataFrame({"correct": rng.random(count) < p, "usd": cost}).assign(
            input_tokens=99, tokens=9, seconds=1
        )
        for p, cost in ((0.6, 0.002), (accuracy, usd))
    )

    figures = paired(pd.DataFrame({"task": "cycle", "graph": range(count)}), a, b)
    found = conclude(figures["overall"], "old", "new")

    assert found["verdict"].startswith(opening)
    assert (found["more_questions"] is not None) == opening.startswith("Too")
    assert json.dumps(figures, allow_nan=False)
