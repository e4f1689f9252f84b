"""`[evaluation]`: what the routers are scored on."""

from typing import Any, Literal

from pydantic import Field, field_validator

from dynamictrf.settings.questions import QuestionSet
from dynamictrf.settings.section import Location, Section


class Evaluation(Section):
    questions: list[QuestionSet] = Field([QuestionSet()], min_length=1)
    k: int = Field(3, gt=0)
    mode: Literal["all", "routed"] = Field("all", description="routed: ask only chosen TRFs.")
    baselines: list[str] = []
    transfer_from: list[Location] = []

    @field_validator("questions", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict | QuestionSet) else value
