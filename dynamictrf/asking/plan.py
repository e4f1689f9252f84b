"""A question that is ready to be asked: the calls that it takes, and the answer that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from dynamictrf.asking.answer import Answer
from dynamictrf.asking.checking import with_reply
from dynamictrf.asking.computing import with_result
from dynamictrf.asking.named import PartFlags
from dynamictrf.asking.posing import PosedQuestion
from dynamictrf.asking.routing import Choice
from dynamictrf.asking.tasks import FREE
from dynamictrf.problems import OWN
from dynamictrf.trfs.computed import COMPUTED, FOLLOW_UPS, READING, needs_whole_graph
from dynamictrf.trfs.prompts import Prompt
from dynamictrf.trfs.querying import Computed, Failed, QueryWriting

if TYPE_CHECKING:
    from dynamictrf.engine.asks import Bought
    from dynamictrf.engine.requests import Request
    from dynamictrf.engine.workspace import Workspace

_ENDINGS = {
    "length": "The reply was cut off. Raise max_tokens under [model] to let it finish.",
    "refused": "The model refused to answer.",
}


@dataclass(frozen=True)
class AskArguments(PartFlags):
    """A question as the user gave it: its text, the flags, and the cells of its row."""

    question: str = ""
    task: str | None = None
    source: str | None = None
    target: str | None = None
    trf: str | None = None
    labels: str | None = None
    names: bool | None = None
    label: str | None = None  # a `task` that is an own question's label, and names no problem
    expected: Mapping[str, Any] = field(default_factory=dict)  # a row's `answer` and `match`


@dataclass(frozen=True)
class Plan:
    """A question with its route. `direct` takes no call, `query` up to three, and a TRF one."""

    arguments: AskArguments
    posed: PosedQuestion
    choice: Choice
    writing: QueryWriting | None = None

    def request(self, ws: "Workspace", bought: Sequence["Bought"] = ()) -> "Request | None":
        """Return the call that follows these replies, or None if the answer needs no other."""
        calls, _ = self._calls(bought)
        if len(calls) == len(bought):
            return None
        return ws.request(self.posed.question, *calls[-1], [0])

    def dry_run(self) -> Answer:
        """Return the answer as it stands before any reply, which is all of it for `direct`."""
        answer = self._unanswered(reads=self.choice.trf not in COMPUTED)
        if self.choice.direct:
            answer = replace(answer, prompt="", names_sent=False, model_calls=0)
            return with_result(answer, self.posed, self.choice.direct)
        return replace(answer, prompt=self.writing.first.text) if self.writing else answer

    def answered(self, bought: Sequence["Bought"], asked_at: float) -> Answer:
        """Return the answer that the model's replies give, checked, and what they cost."""
        if not bought:
            return replace(
                self.dry_run(), input_tokens=0, output_tokens=0, reasoning_tokens=0, cost_usd=0.0
            )
        (calls, outcome), last = self._calls(bought), bought[-1].row
        reads = bool(self.posed.question.nodes) and not isinstance(outcome, Computed)
        answer = replace(self._unanswered(reads=reads or not outcome), reply=last["text"])
        notes = [_ENDINGS.get(last["finish"])]
        if isinstance(outcome, Computed):
            answer, notes = with_result(answer, self.posed, outcome), []
        elif outcome and not reads:
            answer = replace(answer, complete=False)
            notes.append(f"No query gave an answer. {outcome.cause} {self.posed.refusal}")
        else:
            answer = with_reply(answer, self.posed, last["text"], last["finish"])
            if outcome:
                read = f"No query gave an answer, so the model read {self.choice.reading}."
                notes.append(f"{read} {outcome.cause}")
        # What is new in a chain of calls is its cost, if any of it is.
        costs = [one.cost_usd(asked_at) for one in [b for b in bought if b.paid] or bought]
        return replace(
            answer,
            prompt=calls[-1][1].text,
            notes=(*answer.notes, *filter(None, notes)),
            input_tokens=sum(one.row["input_tokens"] for one in bought),
            output_tokens=sum(one.row["output_tokens"] for one in bought),
            reasoning_tokens=sum(one.row["reasoning_tokens"] for one in bought),
            cost_usd=None if None in costs else sum(filter(None, costs), 0.0),
            cached=not any(one.paid for one in bought),
            model_calls=len(bought),
        )

    def _calls(
        self, bought: Sequence["Bought"]
    ) -> tuple[list[tuple[str, Prompt]], Computed | Failed | None]:
        """Return the label and prompt of each call that is known now, and a query's outcome."""
        choice = self.choice
        if self.writing is None:
            return [] if choice.direct else [(choice.trf, choice.prompt)], None
        prompts, outcome = self.writing.follow([one.row["text"] for one in bought])
        calls = list(zip((choice.trf, *FOLLOW_UPS), prompts, strict=False))
        if isinstance(outcome, Failed) and self.posed.question.nodes:
            calls.append((READING, choice.prompt))
        return calls, outcome

    def _unanswered(self, *, reads: bool) -> Answer:
        """Describe the question and its route. If the model `reads` a part, describe that too."""
        posed, choice, graph = self.posed, self.choice, self.posed.question.graph
        arrow = f' (each arrow means "{posed.arrow}")' if posed.arrow else ""
        part = posed.named.notes(graph) if posed.named and reads else []
        if posed.named and reads and needs_whole_graph(posed.question):
            way = "" if self.writing else " --trf query computes it on the whole graph."
            part.append(f"The answer is partial: it counts or lists only what is shown.{way}")
        return Answer(
            task=self.arguments.label or FREE if posed.problem is OWN else posed.question.task,
            read_as=posed.reading + arrow,
            trf=choice.trf,
            why=choice.why,
            prompt=choice.prompt.text,
            nodes=posed.names if reads else (),
            notes=(*posed.notes, *part, *choice.warnings),
            predicted_accuracy=choice.accuracy,
            predicted_tokens=choice.tokens,
            question=self.arguments.question,
            names_sent=graph.names is not None,
            about=graph.about_names,
            complete=not (reads and posed.named) or posed.named.is_complete(graph),
        )
