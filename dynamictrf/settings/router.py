"""`[router]`: what is learned from the probe, and the table of routers."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, GetPydanticSchema

from dynamictrf.settings.section import Section, folder_or_hub_name, limited

PAPER_ALPHA = 0.5


@dataclass(frozen=True)
class RouterKind:
    """A kind of router. `trainer` names a `routers.base.Trainer`, imported on first use."""

    trainer: str
    extra: str | None = None  # A kind that needs one is slow, and is trained only on request.
    any_alpha: bool = True  # Otherwise, another alpha needs training again.
    full_grid: bool = False  # It needs replies in every TRF to each question.


# From the simplest, which wins a tie. The first is the baseline, and the fallback.
ROUTERS = {
    "lookup": RouterKind("lookup:LookupRouter"),
    "outcome": RouterKind("outcome:OutcomeRouter"),
    "encoder": RouterKind("encoder:EncoderTrainer", "torch", any_alpha=False, full_grid=True),
}
LIGHT_KINDS = [name for name, kind in ROUTERS.items() if not kind.extra]
_KIND = GetPydanticSchema(lambda _, schema: schema(Literal["auto", *reversed(ROUTERS)]))


class RouterSettings(Section):
    kind: Annotated[str, _KIND] = "auto"
    alpha: Annotated[float | None, limited(100)] = Field(
        None, ge=0, description="Route by GRE, which punishes long replies by this power."
    )
    tokens: Literal["total", "visible", "cost", "seconds"] | None = Field(
        None, description="Route by GRE, and have it count this."
    )
    min_accuracy: float | None = Field(None, ge=0, le=1, description="A floor for routing.")
    validation: float = Field(0.2, gt=0, lt=1, description="The share of graphs held out.")
    seed: Annotated[int, limited(2**63 - 1, -(2**63))] = 0

    encoder: Annotated[str, AfterValidator(folder_or_hub_name)] = "microsoft/deberta-v3-base"
    max_length: Annotated[int, limited(1_000_000)] = Field(256, ge=16)
    epochs: Annotated[int, limited(10_000)] = Field(6, gt=0)
    batch_size: Annotated[int, limited(100_000)] = Field(16, gt=0)
    learning_rate: Annotated[float, limited(10)] = Field(5e-5, gt=0)
    weight_decay: Annotated[float, limited(1000)] = Field(0.01, ge=0)
    grid: bool = Field(False, description="Search the paper's grid of settings instead.")

    @property
    def uses_gre(self) -> bool:
        """Whether routing maximises GRE, and not accuracy with the bill breaking ties."""
        return self.alpha is not None or self.tokens is not None

    @property
    def gre_alpha(self) -> float:
        """The alpha of every GRE that is computed, be it only for the paper's tables."""
        return PAPER_ALPHA if self.alpha is None else self.alpha

    @property
    def goal(self) -> str:
        """The objective in words. Routers with one goal can stand in for each other."""
        floor = f", with min_accuracy = {self.min_accuracy:g}" if self.min_accuracy else ""
        if not self.uses_gre:
            return f"the most accurate route, and the cheapest of those as accurate{floor}"
        return f'GRE at alpha = {self.gre_alpha:g} and tokens = "{self.tokens or "total"}"{floor}'
