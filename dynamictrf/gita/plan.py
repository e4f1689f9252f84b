"""What a fine-tune will train on, checked before torch loads, and the record that it keeps."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from dynamictrf.digest import digest
from dynamictrf.errors import UserError, require_extra
from dynamictrf.gita.dataset import Dataset, GitqaSample
from dynamictrf.gita.settings import RESUMABLE, Finetune
from dynamictrf.providers.local.files import (
    ADAPTER_FILES,
    PROJECTORS,
    architecture,
    chat_template,
    model_folder,
    weights_identity,
)
from dynamictrf.readers.rows import replacing
from dynamictrf.settings.model import Model

RECORD, CHECKPOINT = "finetune.json", "checkpoint.safetensors"
_DIGESTS = ("weights", "samples", "prompts")  # Their values would tell a user nothing.


class StepLog(TypedDict):
    loss: float
    cpu_s: float


@dataclass(frozen=True, slots=True)
class UntokenizedSample:
    """One training sample before tokenizing."""

    id: str
    graph: str
    prompt: str
    picture: Path | None
    answer: str


@dataclass(frozen=True)
class FinetunePlan:
    """The samples and number of steps of one fine-tune."""

    settings: Finetune
    examples: list[UntokenizedSample]
    steps: int
    identity: dict[str, Any]  # all that can change the adapter

    @property
    def done(self) -> bool:
        return all(Path(self.settings.out, name).exists() for name in ADAPTER_FILES)

    def record(self, log: list[StepLog]) -> None:
        """Write the settings, the training graphs and the losses to `finetune.json`."""
        graphs = sorted({example.graph for example in self.examples})
        record = {"trained_with": self.identity, "trained_graphs": graphs, "log": log}
        with replacing(Path(self.settings.out, RECORD)) as path:
            path.write_text(json.dumps(record) + "\n")


def read_record(adapter: Path) -> dict[str, Any] | None:
    """Read an adapter's `finetune.json`, or return None if another tool made the adapter."""
    try:
        return dict(json.loads((adapter / RECORD).read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise UserError(f"{adapter / RECORD} is damaged. Restore it, or delete it.") from None


def plan_finetune(settings: Finetune) -> FinetunePlan:
    """Check the settings against the dataset, the model and any run already in `out`."""
    require_extra("torch", "Fine-tuning")
    dataset = Dataset.open(Path(settings.data))
    subset = "base" if settings.modality == "text" else settings.subset or dataset.manifest.subset
    samples = dataset.samples(split="train", subset=subset)
    if not samples:
        raise UserError(f"{settings.data} has no training samples. Build it from more questions.")
    if settings.modality != "text" and (found := architecture(settings.model)) not in PROJECTORS:
        raise UserError(
            f"Training on pictures needs a SmolVLM or LLaVA-1.5 model, and {settings.model} is a "
            f"{found} model.\nName another model, or train it with --modality text."
        )
    examples = [_example(dataset, sample, settings.modality) for sample in samples]
    content = [(e.prompt, e.picture and e.picture.name, e.answer) for e in examples]
    identity = settings.model_dump(exclude=RESUMABLE) | {
        "subset": subset,
        "weights": weights_identity(settings.model),
        "samples": digest({"samples": content}),
    }
    template = chat_template(Model(provider="local", name=settings.model))
    if template and template.departure:
        identity["prompts"] = template.departure
    steps = settings.steps or math.ceil(settings.epochs * len(examples) / settings.batch_size)
    plan = FinetunePlan(settings, examples, steps, identity)
    _refuse_another_run(plan)
    model_folder(settings.model)
    return plan


def _example(dataset: Dataset, sample: GitqaSample, modality: str) -> UntokenizedSample:
    prompt = dataset.prompt(sample, modality)
    picture = dataset.folder / dataset.picture_file(sample) if prompt.picture else None
    if picture and not picture.is_file():
        raise UserError(f"{picture} is missing. Run the same `gitqa build` again to draw it.")
    return UntokenizedSample(
        sample.id, sample.question.graph_id, prompt.text, picture, sample.answer
    )


def _refuse_another_run(plan: FinetunePlan) -> None:
    """Raise `UserError` if `out` holds anything but this same fine-tune."""
    out = Path(plan.settings.out)
    if out.is_file() or (out / "config.json").exists():
        raise UserError(f"{out} is a file or a model. Name a new folder as --out.")
    if not any((out / name).exists() for name in (CHECKPOINT, *ADAPTER_FILES)):
        return
    earlier = (read_record(out) or {}).get("trained_with")
    if earlier is None:
        raise UserError(f"{out} holds an adapter that was made another way. Name a new --out.")
    for name, value in plan.identity.items():
        if earlier.get(name) != value:
            change = f"{name} = {earlier.get(name)!r}, not {value!r}"
            raise UserError(
                f"{out} holds a fine-tune with "
                f"{f'other {name}' if name in _DIGESTS else change}.\n"
                "Go back to that to resume it, or name a new --out."
            )
