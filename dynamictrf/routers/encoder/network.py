"""The trained encoder, and loading its network."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging as transformers_logging

from dynamictrf.console import notice, progress
from dynamictrf.devices import choose_device
from dynamictrf.errors import UserError
from dynamictrf.question import Question
from dynamictrf.routers.base import NETWORK_FOLDER, UnavailableError, floored, write_manifest
from dynamictrf.routers.lookup import LookupRouter

_BATCH = 32
_MANY_QUESTIONS = 500


def encoder_text(question: Question, max_edges: int) -> str:
    """Write a question as the encoder's input. The edges come last, so truncation cuts only them.

    Saved routers depend on this wording, which is why it does not follow the prompts'.
    """
    if question.text is not None:
        return _own_text(question, question.text, max_edges)
    named = {
        name: getattr(question.inputs, name) for name in ("source", "target", "hosts", "layers")
    }
    asked = ", ".join(f"{name} {value}" for name, value in named.items() if value is not None)
    edges = " ".join(
        f"{edge[0]}-{edge[1]}" + "".join(f":{weight}" for weight in edge[2:])
        for edge in question.edges[:max_edges]
    )
    size = f"{question.nodes} nodes, {len(question.edges)} edges"
    return ". ".join(filter(None, [question.task.replace("_", " "), asked, size, edges]))


def _own_text(question: Question, text: str, max_edges: int) -> str:
    """Write one of the user's own questions. The size comes first, since the text may be long."""
    names = question.graph.names or range(question.nodes)
    relations = question.graph.relations or [None] * len(question.edges)
    edges = ", ".join(
        f"{names[edge[0]]} {relation or '-'} {names[edge[1]]}"
        for edge, relation in zip(question.edges[:max_edges], relations, strict=False)
    )
    size = f"{question.nodes} nodes, {len(question.edges)} edges"
    return ". ".join(filter(None, [question.task.replace("_", " "), size, text, edges]))


@dataclass(frozen=True, eq=False)
class EncoderRouter:
    """Routes by a text classifier.

    `table` has the TRFs, the alpha of the labels, and the task accuracies for the accuracy floor.
    """

    network: Any
    tokenizer: Any
    max_length: int
    table: LookupRouter

    kind = "encoder"

    def scores(self, questions: Sequence[Question], alpha: float | None = None) -> pd.DataFrame:
        """Return the probability that each TRF is among the question's preferred ones."""
        if alpha is not None and alpha != self.table.alpha:
            raise UserError(
                f"This encoder was trained for another objective than GRE at alpha = {alpha:g}.\n"
                "Train it again for that alpha, or use an outcome router, which takes any."
            )
        accuracy = self.table.accuracy[self.table.rows(questions)]
        if len(questions) > _MANY_QUESTIONS:
            with progress("Routing", len(questions)) as advance:
                logits = self.logits(questions, advance)
        else:
            logits = self.logits(questions)
        chances = logits.double().sigmoid().numpy()
        scores = floored(np.asarray(chances), accuracy, self.table.min_accuracy)
        return pd.DataFrame(scores, columns=self.table.trfs)

    def ranking(self, question: Question, alpha: float | None = None) -> dict[str, float]:
        return dict(zip(self.table.trfs, self.scores([question], alpha).iloc[0], strict=True))

    def unfamiliar(self, question: Question) -> str | None:
        return self.table.unfamiliar(question)

    def logits(
        self, questions: Sequence[Question], advance: Callable[[int], None] = lambda _: None
    ) -> torch.Tensor:
        self.network.eval()
        batches = [torch.empty(0, len(self.table.trfs))]
        with torch.no_grad():
            for start in range(0, len(questions), _BATCH):
                batches.append(self.forward(questions[start : start + _BATCH]).cpu())
                advance(len(batches[-1]))
        return torch.cat(batches)

    def forward(self, questions: Sequence[Question]) -> torch.Tensor:
        inputs = self.tokenizer(
            [encoder_text(question, self.max_length) for question in questions],
            truncation=True,
            max_length=self.max_length,
            padding=True,
            return_tensors="pt",
        )
        logits: torch.Tensor = self.network(**inputs.to(self.network.device)).logits
        return logits.float()

    def save(self, folder: Path) -> None:
        with quiet():
            self.network.save_pretrained(folder / NETWORK_FOLDER)
            self.tokenizer.save_pretrained(folder / NETWORK_FOLDER)
        write_manifest(folder, self.kind, self.table.to_json() | {"max_length": self.max_length})


@contextmanager
def quiet() -> Iterator[None]:
    """Silence the logs and progress bars of the Hugging Face libraries, for a while."""
    loggers = [logging.getLogger(n) for n in ("transformers", "huggingface_hub", "accelerate")]
    levels = [logger.level for logger in loggers]
    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        if had_bars:
            transformers_logging.enable_progress_bar()


def load_encoder(name: str, trfs: list[str]) -> tuple[Any, Any]:
    """Load a pretrained network with a fresh head of one output a TRF, and its tokenizer."""
    head = {
        "id2label": dict(enumerate(trfs)),
        "label2id": {trf: index for index, trf in enumerate(trfs)},
        "problem_type": "multi_label_classification",
        "ignore_mismatched_sizes": True,
    }
    # Else transformers asks the hub to convert an old checkpoint, and fetches a second copy.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    # The libraries raise errors of many types for a missing, partial or unsuitable model.
    with suppress(Exception):
        return _load(name, local_files_only=True, **head)
    is_folder = Path(name).is_dir()
    if not is_folder:
        notice(f"Fetching the encoder {name}.")
    try:
        return _load(name, local_files_only=is_folder, **head)
    except Exception as error:
        raise UnavailableError(
            f"Cannot load the encoder {name!r}: {_first_line(error)}\n"
            "Name another model or a folder (router.encoder, or --encoder), or use the kind "
            '"outcome", which needs none.'
        ) from None


def load_trained(folder: Path, max_length: int, table: LookupRouter) -> EncoderRouter:
    """Load a saved encoder router, or raise `ValueError` if its files are damaged."""
    name = str((folder / NETWORK_FOLDER).resolve())
    try:
        network, tokenizer = _load(name, local_files_only=True, use_safetensors=True)
    except Exception as error:
        raise ValueError(_first_line(error)) from None
    return EncoderRouter(network.to(choose_device()), tokenizer, max_length, table)


def _load(name: str, *, local_files_only: bool, **options: Any) -> tuple[Any, Any]:
    with quiet():
        # DeBERTaV3's checkpoint is float16, which gives NaN under AdamW.
        model = AutoModelForSequenceClassification.from_pretrained(
            name,
            dtype=torch.float32,
            local_files_only=local_files_only,
            use_kernels=False,  # Training on a GPU would fetch code from the Hub and run it.
            **options,
        )
        tokenizer = AutoTokenizer.from_pretrained(name, local_files_only=local_files_only)
    # Without its vocabulary file, a tokenizer still loads, and reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ValueError("its tokenizer has no vocabulary.")
    if tokenizer.pad_token is None:
        raise ValueError("its tokenizer has no padding token, so it is not an encoder.")
    return model, tokenizer


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
