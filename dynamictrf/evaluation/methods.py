"""The ways of answering a question that the tables compare, a row for each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Kind = Literal["trf", "baseline", "router", "transfer", "alpha", "ideal", "chance", "rule"]

DEFAULT_TRF = "set"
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


IDEAL = Method("ideal routing", "ideal")
HONEST_IDEAL = Method("honest ideal", "ideal")
CHANCE = Method("chance", "chance")


def router_name(kind: str) -> str:
    return f"{kind} router"
