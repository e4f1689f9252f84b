"""The raw graphs of NLGraph (Wang et al. 2023), which GITQA-Base and GVLQA-BASE are made from."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import cast

from dynamictrf.console import notice, progress
from dynamictrf.errors import UserError, unknown
from dynamictrf.problems import PROBLEMS
from dynamictrf.question import Edge, Question, SmallGraph
from dynamictrf.readers.question_rows import MAX_NODES, with_answer
from dynamictrf.readers.rows import shown
from dynamictrf.readers.text import read_text

DIFFICULTIES = ("easy", "medium", "hard")
_GRAPH_FILE = re.compile(r"graph(\d+)\.txt")
_WHOLE_NUMBERS = re.compile(r"\s*+(?:[0-9]{1,9}+(?:\s++|$))++")


def read_nlgraph(
    root: Path, tasks: Iterable[str] | None = None, graph_set: str = "full"
) -> list[Question]:
    """Read a checkout, or its NLGraph folder. Each stored answer is checked by our solver."""
    found = {task: _graph_files(root, task, graph_set) for task in tasks or _LAYOUTS}
    if missing := [task for task, paths in found.items() if not paths]:
        if tasks or len(missing) == len(found):
            raise UserError(
                f"{root} has no {_LAYOUTS[missing[0]][0]}/graph/easy/{graph_set}/graphN.txt. "
                "Name a checkout of github.com/Arthur-Heng/NLGraph."
            )
        notice(f"{root} has no {graph_set} graphs for: {', '.join(missing)}.")
    files = [(task, *entry) for task, entries in found.items() for entry in entries]
    questions = []
    with progress("Reading NLGraph", len(files)) as advance:
        for task, difficulty, path in files:
            file = _GraphFile(path, task, difficulty)
            questions += _LAYOUTS[task][1](file)
            file.expect_end()
            advance(1)
    return questions


def _graph_files(root: Path, task: str, graph_set: str) -> list[tuple[str, Path]]:
    if task not in _LAYOUTS:
        raise UserError(unknown("NLGraph task", task, _LAYOUTS))
    folder = Path(_LAYOUTS[task][0], "graph")
    # The checkout and the folder inside it are both called NLGraph.
    for base in (root, root / "NLGraph", root / "NLGraph" / "NLGraph"):
        found = sorted(
            (rank, int(number[1]), difficulty, path)
            for rank, difficulty in enumerate(DIFFICULTIES)
            for path in (base / folder / difficulty / graph_set).glob("*.txt")
            if (number := _GRAPH_FILE.fullmatch(path.name))
        )
        if found:
            return [(difficulty, path) for _, _, difficulty, path in found]
    return []


class _GraphFile:
    """Hands out a file's lines in order, and names the line in every error."""

    def __init__(self, path: Path, task: str, difficulty: str) -> None:
        self._path = path
        self._blank = Question(task, SmallGraph(0, ()), difficulty=difficulty)
        numbered = enumerate(read_text(path).split("\n"), 1)
        self._lines = [(number, line) for number, line in numbered if line.strip()][::-1]
        self._line = 0

    @property
    def place(self) -> str:
        return f"{self._path}, line {self._line}"

    @property
    def lines_left(self) -> int:
        return len(self._lines)

    def numbers(self, count: int, meaning: str) -> list[int]:
        if not self._lines:
            self._line += 1
            raise self.error(f"the file ends where {meaning} should be")
        self._line, line = self._lines.pop()
        words = line.split()
        if len(words) != count or not _WHOLE_NUMBERS.fullmatch(line):
            raise self.error(f"expected {meaning}, not {shown(line)}")
        return [int(word) for word in words]

    def pair(self, nodes: int, meaning: str, *, weighted: bool = False) -> list[int]:
        numbers = self.numbers(2 + weighted, meaning)
        if max(numbers[:2]) >= nodes:
            raise self.error(f"there is no node {max(numbers[:2])} among {nodes} nodes")
        return numbers

    def graph(self, nodes: int, edges: int, *, weighted: bool = False) -> Question:
        if nodes > MAX_NODES:
            raise self.error(f"{nodes:,} nodes are more than a question can have")
        meaning = "an edge's two nodes" + " and its weight" * weighted
        pairs = [tuple(self.pair(nodes, meaning, weighted=weighted)) for _ in range(edges)]
        return self._blank.with_graph(nodes=nodes, edges=cast("tuple[Edge, ...]", tuple(pairs)))

    def ends(self, graph: Question) -> Question:
        source, target = self.pair(graph.nodes, "the source and the target")
        return graph.with_inputs(source=source, target=target)

    def checked(self, question: Question, answer: object = None) -> Question:
        question = question.with_answer(None if answer is None else str(answer))
        try:
            PROBLEMS[question.task].validate(question)
        except UserError as error:
            raise UserError(f"{self.place}: {error}") from None
        return with_answer(question, self.place)

    def expect_end(self) -> None:
        if self._lines:
            self._line, line = self._lines.pop()
            raise self.error(f"expected the end of the file, not {shown(line)}")

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.place}: {cause}. Restore the file from NLGraph's repository.")


def _plain_graph(file: _GraphFile, *, weighted: bool = False) -> Question:
    nodes, edges = file.numbers(2, "the counts of nodes and edges")
    return file.graph(nodes, edges, weighted=weighted)


def _connectivity(file: _GraphFile) -> list[Question]:
    nodes, edges, half = file.numbers(3, "the counts of nodes, edges and connected pairs")
    graph = file.graph(nodes, edges)
    return [file.checked(file.ends(graph), "yes" if i < half else "no") for i in range(2 * half)]


def _graph_alone(file: _GraphFile) -> list[Question]:
    return [file.checked(_plain_graph(file))]


def _shortest_path(file: _GraphFile) -> list[Question]:
    return [file.checked(file.ends(_plain_graph(file, weighted=True)))]


def _max_flow(file: _GraphFile) -> list[Question]:
    question = file.ends(_plain_graph(file, weighted=True))
    return [file.checked(question, *file.numbers(1, "the maximum flow"))]


def _matching(file: _GraphFile) -> list[Question]:
    hosts, tasks, edges = file.numbers(3, "the counts of hosts, tasks and edges")
    question = file.graph(hosts + tasks, edges).with_inputs(hosts=hosts)
    return [file.checked(question, *file.numbers(1, "the size of the matching"))]


def _hamilton_path(file: _GraphFile) -> list[Question]:
    return [file.checked(_plain_graph(file).with_inputs(source=0))]


def _gnn(file: _GraphFile) -> list[Question]:
    """Read a GNN question. It asks for one layer, as GITQA does, though files store two."""
    nodes, edges, width = file.numbers(3, "the counts of nodes, edges and features")
    graph = file.graph(nodes, edges)

    def vectors() -> list[list[int]]:
        return [file.numbers(width, f"a vector of {width} numbers") for _ in range(nodes)]

    question = graph.with_inputs(features=tuple(map(tuple, vectors())), layers=1)
    asked = file.checked(question, vectors() if file.lines_left > nodes else None)
    file.checked(question.with_inputs(layers=2), vectors())
    return [asked]


_LAYOUTS: dict[str, tuple[str, Callable[[_GraphFile], list[Question]]]] = {
    "connectivity": ("connectivity", _connectivity),
    "cycle": ("cycle", _graph_alone),
    "topological_sort": ("topology", _graph_alone),
    "shortest_path": ("shortest_path", _shortest_path),
    "max_flow": ("flow", _max_flow),
    "matching": ("matching", _matching),
    "hamilton_path": ("hamilton", _hamilton_path),
    "gnn": ("GNN", _gnn),
}
