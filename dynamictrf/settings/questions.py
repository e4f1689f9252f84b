"""A set of questions: generated, or read from a file."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from dynamictrf.errors import unknown
from dynamictrf.problems import PROBLEMS
from dynamictrf.settings.section import Location, Section

DEFAULT_PER_TASK = 20


def _known_task(task: str) -> str:
    if task not in PROBLEMS:
        raise ValueError(unknown("task", task, PROBLEMS))
    return task


class QuestionSet(Section):
    name: str | None = None
    file: Location | None = None
    per_task: int | None = Field(None, gt=0, description="Default: 20, or all of a file.")
    nodes: tuple[int, int] | None = Field(None, description="Default: 3 to 30, or all of a file.")
    seed: int | None = Field(None, description="Default: 0; for evaluation, the probe's + 1.")
    tasks: list[Annotated[str, AfterValidator(_known_task)]] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _ordered_sizes(self) -> Self:
        if self.nodes and not 3 <= self.nodes[0] <= self.nodes[1]:
            raise ValueError(f"nodes = {list(self.nodes)} must be [least, most], from 3 upward.")
        return self
