"""A fine-tune's settings: one model for the TOML file, the flow's parameter and Prefect's form."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from dynamictrf.settings.section import Location, Section, folder_or_hub_name

Modality = Literal["text", "vision", "both"]
Subset = Literal["base", "layout", "shape", "node_style", "width", "aug"]


class Finetune(Section):
    data: Location = Field(description="A folder that `gitqa build` wrote.")
    out: Location = Field(description="Where the checkpoints and the adapter go.")
    model: Annotated[str, AfterValidator(folder_or_hub_name)] = Field(
        "HuggingFaceTB/SmolVLM-256M-Instruct", min_length=1
    )
    modality: Modality = "both"
    subset: Subset | None = Field(None, description="Default: every style in the dataset.")
    image_splitting: bool = False

    epochs: int = Field(1, gt=0)
    steps: int | None = Field(None, gt=0, description="Take this many steps instead of `epochs`.")
    batch_size: int = Field(8, gt=0, description="Samples a step, over all processes.")
    learning_rate: float = Field(2e-4, gt=0)
    projector_learning_rate: float = Field(2e-5, ge=0)
    warmup: float = Field(0.03, ge=0, le=1, description="The share of steps that warm up.")
    lora_rank: int = Field(16, gt=0)
    lora_alpha: int = Field(32, gt=0)
    lora_dropout: float = Field(0.05, ge=0, lt=1)
    seed: int = Field(0, ge=0)

    pass_tokens: int = Field(512, gt=0, description="Gradients accumulate over passes this long.")
    gradient_checkpointing: bool = False
    checkpoint_every: int = Field(50, gt=0, description="Steps.")


# These change only where and how fast the work is done, so a run may resume with other values.
RESUMABLE = {"data", "out", "model", "pass_tokens", "gradient_checkpointing", "checkpoint_every"}
