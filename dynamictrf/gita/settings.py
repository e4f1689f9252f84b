"""The `gitqa` commands' settings: one model each for flags, a flow's parameter and its form."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, Field, ValidationError

from dynamictrf.errors import UserError
from dynamictrf.readers.text import read_text
from dynamictrf.settings.experiment import explain
from dynamictrf.settings.questions import MOST_PER_TASK
from dynamictrf.settings.section import Location, Section, folder_or_hub_name, limited

Modality = Literal["text", "vision", "both"]
Subset = Literal["base", "layout", "shape", "node_style", "width", "aug"]
MODALITIES: tuple[Modality, ...] = get_args(Modality)
Settings = TypeVar("Settings", bound=Section)


class Build(Section):
    """The settings of `gitqa build`."""

    questions: Location
    out: Location
    subset: Subset = "base"
    difficulties: list[str] = Field([], description="Default: every question in the file.")
    prompts: Location | None = Field(None, description="A file that replaces the prompt wording.")
    draw_timeout_s: Annotated[float, limited(86_400)] = Field(30, gt=0)


class SampleChoice(Section):
    """What part of the test split an evaluation asks."""

    modalities: list[Modality] = Field([], description="Default: an adapter's own, or else all.")
    subset: Subset | None = Field(None, description="Default: every style in the dataset.")
    per_task: Annotated[int | None, limited(MOST_PER_TASK)] = Field(None, gt=0)


class Finetune(Section):
    """The settings of `gitqa finetune`."""

    data: Location = Field(description="A folder that `gitqa build` wrote.")
    out: Location = Field(description="Where the checkpoints and the adapter go.")
    model: Annotated[str, AfterValidator(folder_or_hub_name)] = Field(
        "HuggingFaceTB/SmolVLM-256M-Instruct", min_length=1
    )
    modality: Modality = "both"
    subset: Subset | None = Field(None, description="Default: every style in the dataset.")
    image_splitting: bool = False

    epochs: Annotated[int, limited(10_000)] = Field(1, gt=0)
    steps: Annotated[int | None, limited(10_000_000)] = Field(
        None, gt=0, description="Take this many steps instead of `epochs`."
    )
    batch_size: Annotated[int, limited(100_000)] = Field(
        8, gt=0, description="Samples a step, over all processes."
    )
    learning_rate: Annotated[float, limited(10)] = Field(2e-4, gt=0)
    projector_learning_rate: Annotated[float, limited(10)] = Field(2e-5, ge=0)
    warmup: float = Field(0.03, ge=0, le=1, description="The share of steps that warm up.")
    lora_rank: Annotated[int, limited(4096)] = Field(16, gt=0)
    lora_alpha: Annotated[int, limited(100_000)] = Field(32, gt=0)
    lora_dropout: float = Field(0.05, ge=0, lt=1)
    seed: Annotated[int, limited(2**32 - 1)] = Field(0, ge=0)

    pass_tokens: Annotated[int | None, limited(10_000_000)] = Field(
        None, gt=0, description="Gradients accumulate over passes this long. Default: what fits."
    )
    gradient_checkpointing: bool = False
    checkpoint_every: Annotated[int, limited(10_000_000)] = Field(50, gt=0, description="Steps.")


# These change only where and how fast the work is done, so a run may resume with other values.
RESUMABLE = {"data", "out", "model", "pass_tokens", "gradient_checkpointing", "checkpoint_every"}


def settings_from(kind: type[Settings], file: Path | None = None, **flags: Any) -> Settings:
    """Build settings from a TOML file and flags, which win. Its paths are relative to it."""
    try:
        written = tomllib.loads(read_text(file)) if file else {}
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not valid TOML: {error}.") from None
    given = {
        name: str(value.resolve()) if isinstance(value, Path) else value
        for name, value in flags.items()
        if value is not None
    }
    folder = file.resolve().parent if file else Path.cwd()
    try:
        return kind.model_validate(written | given, context={"folder": folder})
    except ValidationError as error:
        raise UserError(f"{file}: {explain(error)}" if file else explain(error)) from None
