"""A set of questions in the store, with a record that tells a whole file from a damaged one."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson

from dynamictrf.console import notice
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.question import KnownAnswer, Question, Variant
from dynamictrf.readers.graphs.listing import no_collection

# The questions, and the digest of each other file that they were made from, by some name.
Made = tuple[list[Question], dict[str, str | None]]
_GRAPH = ("nodes", "edges", "names", "relations", "attributes")
_RECORD = {"file", "ids", "sources"}


class StoredQuestions:
    """The questions that one recipe gives, under the recipe's digest."""

    def __init__(self, ws: Workspace, recipe: Mapping[str, object] | str) -> None:
        self._ws, self.name = ws, recipe if isinstance(recipe, str) else digest(recipe)
        self._folder = ws.records / "questions"
        self._file, self._record = f"{self.name}.jsonl", f"{self.name}.json"
        self.sources: Mapping[str, str | None] = {}  # as `get` found them

    def exists(self) -> bool:
        return self._folder.exists(self._file) or self._folder.exists(self._record)

    def intact(self) -> list[Question]:
        """Return the stored questions as far as they can be read, and make none."""
        return _leading(self._folder.read(self._file) or b"")

    def get(
        self, make: Callable[[], Made], source: Callable[[str], str | None] = lambda _: None
    ) -> list[Question]:
        """Return the stored questions, making them if they are absent, outdated or damaged.

        `source` gives today's digest of a file that `make` names.
        """
        record, data = self._read_record(), self._folder.read(self._file)
        edited = record and any(source(name) != then for name, then in record["sources"].items())
        if record and not edited and data is not None and digest_bytes(data) == record["file"]:
            self.sources = record["sources"]
            return unpacked(data)
        questions, sources = make()
        self.sources = sources
        if record and not edited:
            self._repair(_ids(questions) == record["ids"])
        elif not record and data is not None and not sources:
            # The first release kept no record. Whatever made its file, a whole one is as long.
            old = _leading(data)
            if len(old) >= len(questions):
                with suppress(OSError):  # A store may be open only for reading.
                    self._write_record(data, old, sources)
                return old
            self._repair(_ids(old) == _ids(questions[: len(old)]))
        data = packed(questions)
        self._ws.begin()
        self._folder.write(self._file, data)
        self._write_record(data, questions, sources)
        return questions

    def _repair(self, same: bool) -> None:
        file = f"{self._folder}/{self._file}"
        if not same:
            raise UserError(
                f"{file} is missing or damaged, and making it again gives other questions.\n"
                f"Restore it from a backup. To take the new ones, delete it and {self._record}."
            )
        notice(f"{file} was missing or damaged, and has been made again.")

    def _read_record(self) -> dict[str, Any] | None:
        with suppress(ValueError):
            record = orjson.loads(self._folder.read(self._record) or b"")
            if isinstance(record, dict) and record.keys() >= _RECORD:
                return record
        return None

    def _write_record(
        self, data: bytes, questions: Sequence[Question], sources: Mapping[str, str | None]
    ) -> None:
        record = {"file": digest_bytes(data), "ids": _ids(questions), "sources": sources}
        self._folder.write_json(self._record, record)


def file_digest(path: Path) -> str | None:
    """Return the digest of a file's bytes, or None if it cannot be read."""
    try:
        stat = path.stat()
        if stat.st_size < 1_000_000:  # Two quick edits can have one time.
            return digest_bytes(path.read_bytes())
        return _large_digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=16)
def _large_digest(path: Path, *_: int) -> str:
    return digest_bytes(path.read_bytes())


def _ids(questions: Iterable[Question]) -> str:
    return digest({"ids": [question.id for question in questions]})


class _Numbers(dict[Hashable, int]):
    def __missing__(self, item: Hashable) -> int:
        self[item] = number = len(self)
        return number


@no_collection()
def packed(questions: Iterable[Question]) -> bytes:
    """Write a row a line. Own questions point into a first line, with each node and edge once."""
    nodes, edges, parts = _Numbers(), _Numbers(), _Numbers()

    def row_of(question: Question) -> dict[str, Any]:
        row, graph = question.to_row(), question.graph
        if graph.names:
            attributes = graph.attributes or ((),) * graph.nodes
            ends = tuple(map(nodes.__getitem__, zip(graph.names, attributes, strict=True)))
            labels = graph.relations or (None,) * len(graph.edges)
            links = tuple(
                edges[ends[edge[0]], ends[edge[1]], label, *edge[2:]]
                for edge, label in zip(graph.edges, labels, strict=True)
            )
            row = {k: v for k, v in row.items() if k not in _GRAPH} | {"part": parts[ends, links]}
        variants = {
            route: row_of(Question("", graph, "", KnownAnswer(outside=outside)))
            for route, (graph, outside) in question.variants.items()
        }
        return row | {k: v for k, v in (("variants", variants), ("direct", question.direct)) if v}

    rows = list(map(row_of, questions))
    shared = [{"nodes": list(nodes), "edges": list(edges), "parts": list(parts)}] * bool(parts)
    return b"".join(orjson.dumps(row) + b"\n" for row in [*shared, *rows])


@no_collection()
def unpacked(data: bytes) -> list[Question]:
    return list(_questions(data))


def _leading(data: bytes) -> list[Question]:
    """Return the questions that come before any damage."""
    questions: list[Question] = []
    with suppress(ValueError, TypeError, LookupError, AttributeError):
        questions.extend(_questions(data))
    return questions


def _questions(data: bytes) -> Iterator[Question]:
    parts: list[dict[str, Any]] = []
    for row in map(orjson.loads, data.splitlines()):
        if "parts" in row:
            nodes = [(name, tuple(map(tuple, own))) for name, own in row["nodes"]]
            parts = [_part(ends, links, nodes, row["edges"]) for ends, links in row["parts"]]
        elif "part" in row or "edges" in row:
            yield _question(row, parts)


def _question(row: Mapping[str, Any], parts: Sequence[Mapping[str, Any]]) -> Question:
    question = Question.from_row(row)
    if "part" in row:
        question = question.with_graph(**parts[row["part"]])
    if "variants" not in row and "direct" not in row:
        return question
    others = {route: _question(other, parts) for route, other in row.get("variants", {}).items()}
    variants = {route: Variant(other.graph, other.known.outside) for route, other in others.items()}
    return replace(question, variants=variants, direct=tuple(row.get("direct", ())) or None)


def _part(ends: list[int], links: list[int], nodes: list[Any], edges: list[Any]) -> dict[str, Any]:
    place = {node: at for at, node in enumerate(ends)}
    names, attributes = zip(*map(nodes.__getitem__, ends), strict=True)
    rows = [edges[link] for link in links]
    relations = tuple(row[2] for row in rows)
    return {
        "nodes": len(ends),
        "edges": tuple((place[row[0]], place[row[1]], *row[3:]) for row in rows),
        "names": names,
        "relations": relations if any(relations) else None,
        "attributes": attributes if any(attributes) else None,
    }
