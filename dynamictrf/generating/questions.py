"""Generated questions: sampled queries in words, each with its answer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from dynamictrf.digest import digest
from dynamictrf.generating.sampling import Sample, samples
from dynamictrf.generating.wording import Wording
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import folded
from dynamictrf.graph.query import Compare

COUNT = 1000  # questions, by default
WORDINGS = 2  # of each query
_MOST_DROPPED = 2000  # queries in a row, after which no name is taken to fit in a question


@dataclass(frozen=True)
class Generated:
    """A question whose answer the graph gives."""

    text: str
    answers: tuple[str, ...]
    names: tuple[str, ...]  # that any wording of it must have
    kind: str
    split_key: str
    bound: str = ""  # the number that it compares with


def generate(index: GraphIndex, count: int, seed: int, wordings: int = WORDINGS) -> list[Generated]:
    """Return `count` questions, or all that a small graph gives, with each query's wordings."""
    return list(islice(distinct_texts(_worded(index, seed, wordings)), count))


def distinct_texts(questions: Iterable[Generated]) -> Iterator[Generated]:
    """Drop each question that reads like an earlier one."""
    seen = set()
    for question in questions:
        if (key := folded(question.text)) not in seen:
            seen.add(key)
            yield question


def is_fair(index: GraphIndex, question: Generated) -> bool:
    """Tell whether a question's names can be found in it, and it does not state an answer."""
    text, names = question.text, index.linker.names
    linked = set(index.graph.names.take(names.in_text(text)))
    return (
        linked.issuperset(question.names)
        and (not question.bound or says(text, question.bound))
        and not any(says(text, answer) for answer in question.answers)
    )


def says(text: str, name: str) -> bool:
    """Tell whether a text has a name's words in a row, in any case."""
    return f" {folded(name)} " in f" {folded(text)} "


def split_key_of(*names: object) -> str:
    """Return the key that the wordings of one query share."""
    return "g" + digest({"query": names})[:15]


def _worded(index: GraphIndex, seed: int, wordings: int) -> Iterator[Generated]:
    """Yield some fair wordings of each sampled query."""
    wording, dropped = Wording(index, seed), 0
    for sample in samples(index, seed):
        texts = dict.fromkeys(wording.question(sample) for _ in range(3 * wordings))
        found = (_generated(index, sample, text) for text in texts if text)
        fair = (question for question in found if is_fair(index, question))
        yield from (kept := list(islice(fair, wordings)))
        if (dropped := 0 if kept else dropped + 1) > _MOST_DROPPED:
            return


def _generated(index: GraphIndex, sample: Sample, text: str) -> Generated:
    graph, condition = index.graph, sample.condition
    names = graph.names.take(sample.named)
    path = [(graph.relations[follow.step // 2], follow.step % 2) for follow in sample.steps]
    answers = sorted(graph.names.take(sample.answers))
    return Generated(
        text,
        (str(len(answers)),) if sample.kind == "count" else tuple(answers),
        tuple(names),
        sample.kind,
        split_key_of(names[0], path),
        condition.value if isinstance(condition, Compare) else "",
    )
