"""The own questions of an experiment's probe. A question like one of them is posed as it was."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynamictrf.errors import UserError
from dynamictrf.graph.bounds import Select
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import folded, words
from dynamictrf.problems import Problems
from dynamictrf.question import Question, SmallGraph
from dynamictrf.readers.own_cells import is_gap, is_unset, text_of
from dynamictrf.readers.own_questions import graph_path, is_own, labelled, question_text
from dynamictrf.readers.rows import read_rows

if TYPE_CHECKING:
    from dynamictrf.settings.questions import QuestionSet

_LOOKED_AT = 1000  # rows searched for an own question, or for a like wording


@dataclass(frozen=True)
class ProbedRow:
    text: str
    task: str
    graph: Path | None
    about: Any  # the cell as it is in the file, and so is `hops`
    hops: Any


class ProbedQuestions:
    """The rows of the probe's question file, found by their text or their wording."""

    def __init__(self, spec: "QuestionSet", problems: Problems, select: Select) -> None:
        self.options = spec.own_options(select)
        self.tasks: dict[str, str] = {}  # by their folded spelling
        self._rows: list[ProbedRow] = []
        # A machine that only asks may lack the file. Then `graph` tells of own questions.
        self.has_own = bool(spec.graph)
        if spec.file:
            with suppress(UserError, OSError):  # Whatever needs the questions says what is wrong.
                self._read(Path(spec.file), problems)
                self.has_own = bool(self._rows)
        self.has_own |= bool(self._rows)

    def _read(self, file: Path, problems: Problems) -> None:
        rows = (row for _, row in read_rows(file))
        first = list(islice(rows, _LOOKED_AT))
        if not any(is_own(row, problems) for row in first):
            return
        path_of = lru_cache(maxsize=None)(lambda name: graph_path(name, file.parent))
        task_of = lru_cache(maxsize=None)(lambda task: labelled(_BLANK, {"task": task}).task)
        for row in chain(first, rows):
            with suppress(UserError, TypeError):
                if is_own(row, problems):
                    graph = self.options.graph if is_gap(row.get("triples")) else None
                    if not is_gap(row.get("graph")):
                        graph = path_of(text_of(row["graph"], "graph"))
                    task = task_of(row.get("task"))
                    task = self.tasks.setdefault(folded(task), task)
                    cells = row.get("about"), row.get("hops")
                    self._rows.append(ProbedRow(question_text(row), task, graph, *cells))

    def is_about(self, graph: Path) -> bool:
        return graph in self._graphs or graph.resolve() in self._graphs

    def same(self, text: str, graph: Path | None) -> ProbedRow | None:
        """Return the row with exactly this text. Of several, one about this graph is preferred."""
        if not (rows := self._by_text.get(text)):
            return None
        path = graph and graph.resolve()
        return min(rows, key=lambda row: (row.graph and row.graph.resolve()) != path)

    def alike(self, text: str, graph: GraphIndex) -> ProbedRow | None:
        """Return the first row that differs from the text only in the nodes that it names.

        Return None if no row has `hops` and all have one task, since a row then adds nothing.
        """
        if not self._differ:
            return None
        # The graph holds the cache, so that an edit of the graph frees both.
        worded = graph.cached(self, lambda: lru_cache(4096)(self._find_worded))
        return worded(_without_names(text, graph), graph)

    def _find_worded(self, pieces: Sequence[str], graph: GraphIndex) -> ProbedRow | None:
        pattern = "[^\n\t]+".join(map(re.escape, pieces))
        for found in islice(re.finditer(rf"\n{pattern}\t(\d+)", self._wordings), _LOOKED_AT):
            row = self._rows[int(found[1])]
            if _without_names(row.text, graph) == pieces:
                return row
        return None

    @cached_property
    def _differ(self) -> bool:
        return len(self.tasks) > 1 or not all(is_unset(row.hops) for row in self._rows)

    @cached_property
    def _graphs(self) -> set[Path]:
        paths = {self.options.graph, *(row.graph for row in self._rows)}
        return {path.resolve() for path in paths if path}

    @cached_property
    def _by_text(self) -> dict[str, list[ProbedRow]]:
        rows: dict[str, list[ProbedRow]] = {}
        for row in self._rows:
            rows.setdefault(row.text, []).append(row)
        return rows

    @cached_property
    def _wordings(self) -> str:
        return "".join(f"\n {' '.join(words(r.text))} \t{n}" for n, r in enumerate(self._rows))


_BLANK = Question("", SmallGraph(0, ()), "")


def _without_names(text: str, graph: GraphIndex) -> tuple[str, ...]:
    """Return the runs of words between the names in a text."""
    said = f" {' '.join(words(text))} "
    names = (folded(graph.graph.names[node]) for node in graph.names.in_text(text))
    for name in sorted(names, key=len, reverse=True):
        said = said.replace(f" {name} ", " \t ")
    return tuple(said.split("\t"))
