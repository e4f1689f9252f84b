"""`[router]`: what is learned from the probe."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from dynamictrf.settings.section import Section, folder_or_hub_name


class RouterSettings(Section):
    kind: Literal["auto", "encoder", "outcome", "lookup"] = "auto"
    alpha: float = Field(0.5, ge=0, description="How much GRE punishes long replies.")
    tokens: Literal["total", "visible", "cost"] = Field("total", description="What GRE counts.")
    min_accuracy: float | None = Field(None, ge=0, le=1, description="A floor for routing.")
    validation: float = Field(0.2, gt=0, lt=1, description="The share of graphs held out.")
    seed: int = 0

    encoder: Annotated[str, AfterValidator(folder_or_hub_name)] = "microsoft/deberta-v3-base"
    max_length: int = Field(256, ge=16)
    epochs: int = Field(6, gt=0)
    batch_size: int = Field(16, gt=0)
    learning_rate: float = Field(5e-5, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    grid: bool = Field(False, description="Search the paper's grid of settings instead.")
