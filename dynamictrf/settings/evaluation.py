"""`[evaluation]`: what the routers are scored on."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from dynamictrf.errors import unknown
from dynamictrf.settings.questions import QuestionSet
from dynamictrf.settings.section import Location, Section

BASELINES = ("plain", "cot", "bag", "algorithmic", "graphdpr", "gita")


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
