"""A user's question in the form that the model is asked it."""

from dataclasses import dataclass, replace

from dynamictrf.question import Question
from dynamictrf.trfs.prompts import Presenter, Prompt


@dataclass(frozen=True)
class Posed:
    question: Question
    names: tuple[str, ...]  # the user's name for each numbered node
    reading: str  # how the question was understood, in the user's names
    directed: bool = False
    wording: str | None = None  # our own, where the probe's does not fit
    classes: tuple[str, ...] = ()
    truth: str | None = None  # the class that the user's own labels give
    notes: tuple[str, ...] = ()

    def name(self, node: int) -> str:
        return self.names[node] if 0 <= node < len(self.names) else f"(unknown node {node})"

    def prompt(self, presenter: Presenter, trf: str) -> Prompt:
        if self.wording is None:
            return presenter.prompt(self.question, trf)
        graph = presenter.describe(replace(self.question, task=""), trf, directed=self.directed)
        return Prompt(f"{graph.text}\n{self.wording}", graph.picture)
