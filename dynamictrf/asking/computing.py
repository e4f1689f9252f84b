"""The computed routes in `ask`: answering with no model, and having a model write a query."""

from dataclasses import replace
from typing import TYPE_CHECKING

from dynamictrf.asking.answer import Answer
from dynamictrf.asking.posing import PosedQuestion
from dynamictrf.grading import grade_computed, known_answer
from dynamictrf.graph.written_queries import written
from dynamictrf.trfs.querying import Computed, QueryWriting, querying_on

if TYPE_CHECKING:
    from dynamictrf.asking.experiments import OpenExperiment


def query_writing(posed: PosedQuestion, opened: "OpenExperiment | None") -> QueryWriting:
    """Build a question's prompt as the experiment's probe does, so that the two share replies."""
    named, solved = posed.named, opened.solved if opened else []
    assert named
    structured = bool(opened and opened.ws.experiment.model.structured)
    querying = querying_on(named.index, solved, named.bounds.attributes, structured=structured)
    return querying.writing(posed.question, named.about)


def with_result(answer: Answer, posed: PosedQuestion, computed: Computed) -> Answer:
    """Add what a query finds in the whole graph, and check it if the user gave an answer."""
    assert posed.named
    index, values = posed.named.index, computed.answer
    answer = replace(
        answer,
        answer="; ".join(values),
        query=written(index, computed.query),
        support=tuple(index.graph.triples(computed.support.tolist())),
    )
    if posed.named.lacks_chains(answer.support, answer.about):
        note = "A query takes a fixed number of steps, and the question's chains may be longer."
        answer = replace(answer, complete=False, notes=(*answer.notes, note))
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
