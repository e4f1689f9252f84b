"""The ways of answering a question that the tables compare, the baselines among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from dynamictrf.routers.recommendation import DEFAULT_TRF

Kind = Literal[
    "trf",
    "baseline",
    "no_graph",
    "neighbourhood",
    "router",
    "transfer",
    "alpha",
    "ideal",
    "chance",
    "rule",
]

# What a user could adopt. Hindsight, chance and rules are only yardsticks.
USABLE: tuple[Kind, ...] = ("trf", "baseline", "router", "transfer")


@dataclass(frozen=True)
class Method:
    name: str
    kind: Kind


@dataclass(frozen=True)
class Route:
    """A router's choice of TRF for each question id."""

    method: Method
    choices: Mapping[str, str]
    alpha: float | None = None
    model_choices: Mapping[str, str] | None = None  # the next best where it chooses `direct`


IDEAL = Method("ideal routing", "ideal")
HONEST_IDEAL = Method("honest ideal", "ideal")
CHANCE = Method("chance", "chance")
NO_GRAPH = Method("no graph", "no_graph")  # Its name is also the label of its calls.
# The plain TRF on the plain neighbourhood, beside a learned selection. So is this name a label.
NEIGHBOURHOOD = Method("neighbourhood", "neighbourhood")


def router_name(kind: str) -> str:
    return f"{kind} router"


LOOKUP = router_name("lookup")
RECOMMENDED = "recommended route"  # What is served. It has figures, but no row in the tables.


def named(method: str) -> str:
    """Name a method in a sentence. A TRF is quoted, since its name may be a common word."""
    if method.endswith(router_name("")) or method.startswith(("router of ", RECOMMENDED)):
        return f"the {method}"
    if method == NEIGHBOURHOOD.name:
        return "the plain neighbourhood"
    return f'"{DEFAULT_TRF if method == "plain" else method}"'


def listed(names: Sequence[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


@dataclass(frozen=True)
class Step:
    """One call of a baseline. Without `wording`, the label is a TRF whose replies it shares."""

    label: str
    wording: str | None = None
    quotes: Mapping[str, str] = field(default_factory=dict)  # placeholder: an earlier step's label


# The last step gives the answer.
STEPS: dict[str, tuple[Step, ...]] = {
    "plain": (Step(DEFAULT_TRF),),
    "cot": (Step("cot", "cot"),),
    "bag": (Step("bag", "build_a_graph"),),
    "algorithmic": (Step("algorithmic", "algorithmic"),),
    "graphdpr": (
        Step("graphdpr-describe", "graphdpr_describe"),
        Step("graphdpr-program", "graphdpr_program"),
        Step(
            "graphdpr",
            "graphdpr_reason",
            {"description": "graphdpr-describe", "program": "graphdpr-program"},
        ),
    ),
    "gita": (Step(f"dot+{DEFAULT_TRF}"),),
}
CHAINS = {steps[-1].label: steps for steps in STEPS.values() if len(steps) > 1}
CHAINED = frozenset(step.label for steps in CHAINS.values() for step in steps)


def label_of(baseline: str) -> str:
    return STEPS[baseline][-1].label
