"""The questions of an experiment: a set, the sizes on offer, and `[evaluation]`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from dynamictrf.errors import unknown
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.settings.section import Location, Section
from dynamictrf.trfs.names import PAPER_TRFS

DEFAULT_PER_TASK = 20

_GENERATED_ONLY = ("families", "sample_from", "directed")
BASELINES = ("plain", "cot", "bag", "algorithmic", "graphdpr", "gita")


class QuestionSet(Section):
    name: str | None = None
    file: Location | None = None
    per_task: int | None = Field(None, gt=0, description="Default: 20, or all of a file.")
    nodes: tuple[int, int] | None = Field(None, description="Default: 3 to 30, or all of a file.")
    seed: int | None = Field(None, description="Default: 0; for evaluation, the probe's + 1.")
    tasks: list[str] | None = Field(None, min_length=1)
    families: list[str] | None = Field(
        None, min_length=1, description="They take turns. Default: erdos_renyi."
    )
    sample_from: Location | None = Field(None, description="A graph file to take samples of.")
    directed: bool | None = Field(None, description="Generate graphs with one-way edges.")

    @model_validator(mode="after")
    def _ordered_sizes(self) -> Self:
        if self.nodes and not 3 <= self.nodes[0] <= self.nodes[1]:
            raise ValueError(f"nodes = {list(self.nodes)} must be [least, most], from 3 upward.")
        return self

    @model_validator(mode="after")
    def _generated_or_read(self) -> Self:
        for key in _GENERATED_ONLY:
            if self.file and getattr(self, key):
                raise ValueError(
                    f"{key} is for generated questions. Those of a file keep their own graphs, "
                    "so leave it out."
                )
        return self

    @model_serializer(mode="wrap")
    def _without_unset_additions(self, dump: SerializerFunctionWrapHandler) -> Any:
        """A set that uses none of them is written as older manifests have it."""
        return {k: v for k, v in dump(self).items() if v is not None or k not in _GENERATED_ONLY}


@dataclass(frozen=True)
class Plan:
    per_task: int
    k: int
    evaluation_per_task: int
    evaluation_k: int
    note: str

    @property
    def calls(self) -> int:
        return self.per_task * self.k * len(PROBE_TASKS) * len(PAPER_TRFS)


SMALL = Plan(20, 3, 14, 2, "To try things out.")  # With its evaluation, it needs no cap.
PLANS = {
    "thrifty": Plan(500, 1, 50, 3, "Enough for the outcome router."),
    "paper": Plan(1000, 10, 100, 3, "The paper's exhaustive probe."),
}


def _known_baseline(name: str) -> str:
    if name not in BASELINES:
        raise ValueError(unknown("baseline", name, BASELINES))
    return name


class Evaluation(Section):
    questions: list[QuestionSet] = Field([QuestionSet(per_task=9)], min_length=1)
    k: int = Field(3, gt=0)
    mode: Literal["all", "routed"] = Field("all", description="routed: ask only chosen TRFs.")
    baselines: list[Annotated[str, AfterValidator(_known_baseline)]] = Field(
        [], description=f"Any of: {', '.join(BASELINES)}."
    )
    transfer_from: list[Location] = Field([], description="Other models' experiment files.")
    retrain_encoder: bool = Field(False, description="Train the encoder anew for each alpha.")

    @field_validator("questions", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict | QuestionSet) else value

    @field_validator("baselines", "transfer_from")
    @classmethod
    def _each_once(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))
