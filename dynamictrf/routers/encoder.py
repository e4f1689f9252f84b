"""The `encoder` router, the paper's: a text classifier with one output a TRF."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from dynamictrf.console import progress
from dynamictrf.errors import UserError
from dynamictrf.question import Question
from dynamictrf.routers.base import NETWORK_FOLDER, floored, write_manifest
from dynamictrf.routers.encoder_files import load_trained, quiet
from dynamictrf.routers.lookup import LookupRouter

_BATCH = 32
_MANY_QUESTIONS = 500


def encoder_text(question: Question, max_edges: int) -> str:
    """The task, what is asked and the size come first, so that truncation cuts only edges.

    Saved routers depend on this wording, which is why it does not follow the prompts'.
    """
    named = {name: getattr(question, name) for name in ("source", "target", "hosts", "layers")}
    asked = ", ".join(f"{name} {value}" for name, value in named.items() if value is not None)
    edges = " ".join(
        f"{edge[0]}-{edge[1]}" + "".join(f":{weight}" for weight in edge[2:])
        for edge in question.edges[:max_edges]
    )
    size = f"{question.nodes} nodes, {len(question.edges)} edges"
    return ". ".join(filter(None, [question.task.replace("_", " "), asked, size, edges]))


@dataclass(frozen=True, eq=False)
class EncoderRouter:
    """`table` has the TRFs, the alpha of the labels, and the task accuracies for the floor."""

    network: Any
    tokenizer: Any
    max_length: int
    table: LookupRouter

    kind = "encoder"

    def scores(self, questions: Sequence[Question], alpha: float | None = None) -> pd.DataFrame:
        """The probability that each TRF is among the question's preferred ones."""
        if alpha is not None and alpha != self.table.alpha:
            raise UserError(
                f"This encoder was trained for alpha = {self.table.alpha:g}, not {alpha:g}.\n"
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

    @classmethod
    def load(cls, folder: Path, fields: Mapping[str, Any]) -> Self:
        network, tokenizer = load_trained(folder / NETWORK_FOLDER)
        if torch.cuda.is_available():
            network.to("cuda")
        return cls(network, tokenizer, int(fields["max_length"]), LookupRouter.from_json(fields))
