"""Seeded sets of questions: generated afresh, or sampled from a larger set."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice, zip_longest

from dynamictrf.console import counted, notice
from dynamictrf.digest import digest
from dynamictrf.errors import UserError, unknown
from dynamictrf.problems import PROBE_TASKS, PROBLEMS, Problems, problem_of, with_problem
from dynamictrf.problems.base import NoAnswerError
from dynamictrf.problems.families import DEFAULT_FAMILY, FAMILIES, Families, Family
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question, SmallGraph

GENERATOR_VERSION = 1
MAX_NODES = 200
_ATTEMPTS = 2000
_PATIENCE = 40  # draws in search of a rarer answer, or of a graph of the size asked for
_LARGEST_SHARE = 0.15  # An answer that is no commoner than this is taken at once.
_LOPSIDED_SHARE, _LOPSIDED_FROM = 0.7, 10
_OPPOSITE: dict[str | None, str] = {"yes": "no", "no": "yes"}

Drawn = tuple[Question, ...]


@dataclass(frozen=True)
class _Source:
    """What is needed to draw one task's questions on one family. `blank` has no graph yet."""

    blank: Question
    family: str
    make: Family
    nodes: tuple[int, int]
    seed: int
    why_empty: list[str] = field(default_factory=list)  # filled if it gives no question at all


def generate(
    tasks: Iterable[str] | None,
    per_task: int,
    nodes: tuple[int, int] = (3, 30),
    seed: int = 0,
    version: int = GENERATOR_VERSION,
    *,
    families: Sequence[str] = (),
    directed: bool = False,
    problems: Problems = PROBLEMS,
    known_families: Families = FAMILIES,
) -> list[Question]:
    """Generate distinct, solved questions. A larger `per_task` extends a smaller one.

    The families take turns. No `tasks` means the paper's, less any that cannot be `directed`.
    """
    if version not in _GENERATORS:
        raise UserError(f"This release has no question generator {version}. Upgrade dynamictrf.")
    if not 3 <= nodes[0] <= nodes[1] <= MAX_NODES:
        raise UserError(
            f"Cannot generate graphs of {nodes[0]} to {nodes[1]} nodes. "
            f"Give the least and the most, between 3 and {MAX_NODES}."
        )
    families = list(dict.fromkeys(families or [DEFAULT_FAMILY]))
    for family in families:
        if family not in known_families:
            raise UserError(unknown("family", family, known_families))
    if tasks is None:
        tasks = [t for t in PROBE_TASKS if not directed or PROBLEMS[t].has_one_way_form]
    blanks = [
        with_problem(Question(task, SmallGraph(0, (), directed=directed)), problems)
        for task in tasks
    ]
    questions = []
    for blank, sizes in {blank: _sizes(blank, nodes) for blank in blanks}.items():
        sources = [_Source(blank, name, known_families[name], sizes, seed) for name in families]
        drawn = list(islice(_GENERATORS[version](sources), per_task))
        empty = {source.family: why for source in sources for why in source.why_empty}
        if len(drawn) < per_task:
            raise UserError(
                f"Graphs of {sizes[0]} to {sizes[1]} nodes ({', '.join(families)}) gave only "
                f"{counted(len(drawn), f'distinct {blank.task} question')}, not {per_task:,}. "
                "Allow more nodes or other families, or ask for fewer questions a task."
                + "".join(f"\n{why}" for why in dict.fromkeys(empty.values()) if why)
            )
        for family, why in empty.items():
            notice(f"The family {family} gave no {blank.task} question. {why}".strip())
        if blank.plugin:
            _tell_if_lopsided(drawn)
        questions += drawn
    return questions


def _tell_if_lopsided(drawn: Sequence[Question]) -> None:
    """Give a notice if most of a task's questions have the same answer.

    Built-in problems alter a graph to balance their answers, but a plug-in's can only draw again.
    """
    for answer, times in Counter(question.answer for question in drawn).most_common(1):
        if len(drawn) >= _LOPSIDED_FROM and times > _LOPSIDED_SHARE * len(drawn):
            notice(
                f"{times:,} of the {len(drawn):,} {drawn[0].task} questions have the answer "
                f"{answer}, so a model can score well without the graph. Add a family in which "
                "other answers are common."
            )


def _sizes(blank: Question, nodes: tuple[int, int]) -> tuple[int, int]:
    """Return the range of sizes that the problem can take, or raise if it cannot be generated."""
    problem, (least, most) = problem_of(blank), nodes
    if problem.answer_is_given:
        raise UserError(
            "Link and class questions cannot be generated, since they need a real graph. "
            "Make them with `dynamictrf questions links` or `dynamictrf questions classes`."
        )
    if blank.directed:
        problem.require_one_way(blank.task)
    limit = problem.max_nodes or MAX_NODES
    if least > limit:
        raise UserError(
            f"The task {blank.task} is solved exactly for up to {limit} nodes, and the smallest "
            f"graph asked for has {least}. Allow fewer nodes."
        )
    return least, min(most, limit)


def sample(questions: Iterable[Question], per_task: int, seed: int) -> list[Question]:
    """Pick up to `per_task` distinct questions a task. A larger number extends a smaller one.

    Each difficulty, family and yes, no or class keeps its share, at every size.
    """
    tasks: dict[str, dict[Hashable, list[Question]]] = defaultdict(lambda: defaultdict(list))
    for question in {question.id: question for question in questions}.values():
        answer = question.answer if problem_of(question).answers == "few" else None
        tasks[question.task][question.difficulty, question.family, answer].append(question)
    return [q for strata in tasks.values() for q in _interleaved(strata.values(), seed)[:per_task]]


def _interleaved(strata: Iterable[list[Question]], seed: int) -> list[Question]:
    """Spread each shuffled stratum evenly along one line, so that any prefix is in proportion."""
    placed = []
    for stratum in strata:
        lots = {digest({"seed": seed, "id": question.id}): question for question in stratum}
        for rank, lot in enumerate(sorted(lots)):
            placed.append(((rank + 0.5) / len(lots), lot, lots[lot]))
    return [question for *_, question in sorted(placed)]


def _distinct_questions(sources: Sequence[_Source]) -> Iterator[Question]:
    named = [source.family for source in sources] != [DEFAULT_FAMILY]
    seen: set[Hashable] = set()  # Two families can give one small graph.
    for turn in zip_longest(*map(_turns, sources), fillvalue=()):
        for source, drawn in zip(sources, turn, strict=True):
            contents = set(map(_content, drawn)) if named else set()
            if seen.isdisjoint(contents):
                seen.update(contents)
                yield from (replace(q, family=source.family) if named else q for q in drawn)


def _turns(source: _Source) -> Iterator[Drawn]:
    """Yield one question, or a yes and a no, until many draws in a row bring nothing new."""
    seen: set[Hashable] = set()
    answers: Counter[str | None] = Counter()
    family = None if source.family == DEFAULT_FAMILY else source.family

    def pick(turn: int) -> Drawn:
        rng = SeededRandom(seed=source.seed, task=source.blank.task, turn=turn, family=family)
        candidates, why = [], ""
        for attempt in range(_ATTEMPTS):
            try:
                drawn, balanced = _draw(source, rng, turn, any_size=attempt >= _PATIENCE)
            except NoAnswerError as error:
                drawn, balanced, why = (), False, str(error)
            if drawn and seen.isdisjoint(map(_content, drawn)):
                candidates.append(drawn)
                if balanced or _is_rare(drawn[0].answer, answers):
                    break
            if candidates and attempt >= _PATIENCE - 1:
                break
        if not (turn or candidates):
            source.why_empty.append(why)
        drawn = min(reversed(candidates), key=lambda each: answers[each[0].answer], default=())
        seen.update(map(_content, drawn))
        answers.update(question.answer for question in drawn)
        return drawn

    turns = count()
    while drawn := pick(next(turns)):
        lone_verdict = len(drawn) == 1 and drawn[0].answer in _OPPOSITE
        yield drawn + pick(next(turns)) if lone_verdict else drawn


def _is_rare(answer: str | None, answers: Counter[str | None]) -> bool:
    if answer in _OPPOSITE:
        return answers[answer] <= answers[_OPPOSITE[answer]]
    return answers[answer] <= _LARGEST_SHARE * answers.total()


def _draw(source: _Source, rng: SeededRandom, turn: int, *, any_size: bool) -> tuple[Drawn, bool]:
    """Draw solved questions, and tell whether to keep them however common their answers are."""
    problem, nodes = problem_of(source.blank), rng.between(*source.nodes)
    drawn = None
    if source.family == DEFAULT_FAMILY and source.blank.directed == problem.directed:
        drawn = problem.generate(rng, nodes, turn)
    # Which of several right answers networkx finds must not decide which graphs are kept.
    balanced = drawn is not None or (problem.answers == "several" and not source.blank.plugin)
    if drawn is None:
        bare = _on_graph(source, nodes, rng)
        least, most = (3, problem.max_nodes or MAX_NODES) if any_size else source.nodes
        if not (least <= bare.nodes <= most and bare.edges):
            raise NoAnswerError(
                f"Asked for {nodes} nodes, the family {source.family} gave "
                f"{counted(bare.nodes, 'node')} and {counted(len(bare.edges), 'edge')}."
            )
        drawn = problem.from_graph(bare, rng, turn)
    solved = tuple(q if q.answer else q.with_answer(problem.solve(q)) for q in drawn)
    return solved, balanced or len(solved) > 1


def _on_graph(source: _Source, nodes: int, rng: SeededRandom) -> Question:
    graph = source.make(nodes, rng.between(0, 2**32 - 1))
    number = dict(zip(graph, rng.shuffled(range(len(graph))), strict=True))
    pairs = {(number[u], number[v]) for u, v in graph.edges() if u != v}
    edges = rng.shuffled(sorted({(min(pair), max(pair)) for pair in pairs}))
    if source.blank.directed:
        edges = [(u, v) if rng.random() < 0.5 else (v, u) for u, v in edges]
    weighted = problem_of(source.blank).weighted
    return source.blank.with_graph(
        nodes=len(graph), edges=rng.weighted(edges) if weighted else tuple(edges)
    )


def _content(question: Question) -> Hashable:
    """Return a key that ignores the order of the edges, and of an undirected question's ends."""
    ends = (question.source, question.target)
    asked = ends if question.directed else frozenset(ends)
    return (
        question.nodes,
        frozenset(question.edges),
        asked,
        question.inputs.hosts,
        question.inputs.features,
    )


# A change to what a seed gives would re-buy every reply: add a version, and keep the old.
_GENERATORS = {1: _distinct_questions}
