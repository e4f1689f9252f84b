"""The computed routes in `ask`: answering with no model, and having a model write a query."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dynamictrf.asking.answer import Answer
from dynamictrf.asking.posing import PosedQuestion
from dynamictrf.grading import grade_computed, known_answer
from dynamictrf.graph.query import Query, answer_of, run
from dynamictrf.graph.written_queries import written
from dynamictrf.trfs.prompts import Prompt
from dynamictrf.trfs.querying import Computed, Failed, Querying, querying_on

if TYPE_CHECKING:
    from dynamictrf.asking.experiments import OpenExperiment

MOST_SUPPORT = 1000  # edges in an answer


@dataclass(frozen=True)
class QueryWriting:
    """The prompts that ask a model for one question's query."""

    querying: Querying
    first: Prompt

    def follow(self, replies: Sequence[str]) -> tuple[list[Prompt], Computed | Failed | None]:
        """Return the prompts that the replies so far lead to, and the outcome once there is one."""
        prompts = [self.first]
        while len(prompts) <= len(replies):
            after = self.querying.after(self.first, replies[: len(prompts)])
            if not isinstance(after, Prompt):
                return prompts, after
            prompts.append(after)
        return prompts, None


def query_writing(posed: PosedQuestion, opened: "OpenExperiment | None") -> QueryWriting:
    """Build a question's prompt as the experiment's probe does, so that the two share replies."""
    named, solved = posed.named, opened.solved if opened else []
    assert named
    structured = bool(opened and opened.ws.experiment.model.structured)
    querying = querying_on(named.index, solved, named.bounds.attributes, structured=structured)
    return QueryWriting(querying, querying.prompt(posed.question, named.about))


def with_result(answer: Answer, posed: PosedQuestion, query: Query) -> Answer:
    """Add what a query finds in the whole graph, and check it if the user gave an answer."""
    assert posed.named
    index = posed.named.index
    result = run(index, query)
    values = answer_of(index, query, result)
    answer = replace(
        answer,
        answer="; ".join(values),
        query=written(index, query),
        support=tuple(index.graph.triples(result.edges[:MOST_SUPPORT].tolist())),
    )
    if posed.expected is None:
        return answer
    verdict = grade_computed(posed.expected, values)
    return replace(
        answer,
        correct=verdict.correct,
        checked_by="answer",
        reason=None if verdict.correct else verdict.reason,
        right_answer=known_answer(posed.expected),
    )
