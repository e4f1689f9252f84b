"""The sets of questions that an experiment names: generated or read, then split and sampled.

Nothing here depends on a selector. An own question still has its plain neighbourhood.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from dynamictrf.console import counted, notice
from dynamictrf.digest import digest
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError, unknown
from dynamictrf.graph.bounds import CONTEXT_TOKENS, NEIGHBOURHOOD_HOPS, Select
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.selection.learned import Learned
from dynamictrf.plugins.tables import Tables
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.families import SAMPLE
from dynamictrf.problems.generation import generate, sample
from dynamictrf.question import Question
from dynamictrf.readers.aliases import with_aliases
from dynamictrf.readers.graphs.listing import no_collection
from dynamictrf.readers.held_out import sampled_family
from dynamictrf.readers.own_questions import Asked, Graphs, OwnOptions, OwnRows, graph_path
from dynamictrf.readers.question_files import has_own_questions, read_questions
from dynamictrf.readers.text import quoted
from dynamictrf.readers.unshown import why_unanswerable
from dynamictrf.settings.questions import (
    DEFAULT_PER_TASK,
    HELD_OUT,
    LEARNED_ONLY,
    OWN_ONLY,
    QuestionSet,
)
from dynamictrf.stages.stored_questions import Made, StoredQuestions, file_digest
from dynamictrf.trfs.computed import is_aggregate
from dynamictrf.trfs.querying import Solved

# Raised when a file's rows come to mean something else, so that stored copies are read anew.
_READER_VERSION, _OWN_VERSION = 2, 1
_LEAST_REAL_HELD_OUT = 100  # of a file that has generated questions too


@dataclass(eq=False)
class OwnFile:
    """A file of own questions. Its graphs are parsed only if `asked` is used."""

    path: Path
    options: OwnOptions
    questions: list[Question]
    version: str  # a digest of the file, of its graphs and aliases, and of how they are read
    read: Callable[[], OwnRows]

    @cached_property
    def asked(self) -> dict[str, Asked]:
        """Each row's graph and bounds, by question id. A row that holds its part has none."""
        rows = self.read().asked
        indexes = {row.index for row in rows.values()}
        aliases, needed = self.options.aliases, len(indexes) == 1
        aliased = {index: with_aliases(index, aliases, needed=needed) for index in indexes}
        return {id_: replace(row, index=aliased[row.index]) for id_, row in rows.items()}

    def asked_in_words(self, question: Question) -> Asked | None:
        """Return the row of a question, whichever part it is shown."""
        id_ = self._ids.get((question.text, question.split_key))
        return None if id_ is None else self.asked.get(id_)

    @cached_property
    def _ids(self) -> dict[tuple[str | None, str | None], str]:
        return {(question.text, question.split_key): question.id for question in self.questions}


class Picked(NamedTuple):
    """The questions of one set."""

    questions: list[Question]
    unsampled: list[Question]  # those that `per_task` chose from
    file: OwnFile | None = None
    select: Select | None = None  # if an evaluation set names its own


@dataclass
class Opened:
    """What a workspace has loaded, so that a command reads each file and each graph once."""

    sets: dict[object, Picked] = field(default_factory=dict)
    files: dict[object, OwnFile] = field(default_factory=dict)
    rows: dict[object, OwnRows] = field(default_factory=dict)
    graphs: Graphs = field(default_factory=dict)
    selectors: dict[str, Learned] = field(default_factory=dict)
    selected: dict[str, list[Question]] = field(default_factory=dict)
    solved: list[Solved] | None = None

    def close(self) -> None:
        """Let go of the graphs. Whatever needs one later reads it again."""
        self.rows.clear()
        self.graphs.clear()
        for file in self.files.values():
            vars(file).pop("asked", None)


_OPENED: WeakKeyDictionary[Workspace, Opened] = WeakKeyDictionary()


def opened(ws: Workspace) -> Opened:
    return _OPENED.setdefault(ws, Opened())


def probe_set(ws: Workspace) -> Picked:
    """Return the probe's questions: its side of a file that is split, or all that it names."""
    spec = ws.experiment.probe.questions
    if sides := _sides(ws):
        return _sampled(sides[0], spec.per_task, spec.seed or 0)
    return _questions(ws, spec, spec.seed or 0)


def held_out_sets(ws: Workspace) -> dict[str, Picked]:
    """Return the evaluation's sets by name. Each takes from the probe's what it does not say."""
    probe, settings = ws.experiment.probe.questions, ws.experiment.evaluation
    sets: dict[str, Picked] = {}
    sides = _sides(ws)
    for spec in settings.questions:
        side = sides[1] if sides and _names_no_source(spec) else None
        default = "held out" if side else "random"
        name = spec.name or (Path(spec.file).name.partition(".")[0] if spec.file else default)
        if name in sets:
            raise UserError(f"Two sets in evaluation.questions are named {name!r}. Rename one.")
        seed = (probe.seed or 0) + 1 if spec.seed is None else spec.seed
        if side:
            wanted = _wanted(side.questions, spec.model_copy(update={"file": probe.file}))
            per_task = None if settings.names_no_set else spec.per_task
            sets[name] = _sampled(Picked(wanted, wanted, side.file), per_task, seed)
        else:
            found = _questions(ws, spec.model_copy(update=_inherited(spec, probe)), seed)
            sets[name] = found._replace(select=spec.select)
    return sets


def _inherited(spec: QuestionSet, probe: QuestionSet) -> dict[str, Any]:
    if spec.file:
        unset = [key for key in OWN_ONLY if getattr(spec, key) is None]
        left = LEARNED_ONLY if spec.select == "neighbourhood" else ()
        return {key: getattr(probe, key) for key in unset if key not in left}
    if probe.file:
        return {}
    inherited: dict[str, Any] = {
        "tasks": spec.tasks or probe.tasks,
        "nodes": spec.nodes or probe.nodes,
    }
    if not (spec.families or spec.sample_from):
        inherited |= {"families": probe.families, "sample_from": probe.sample_from}
    if spec.directed is None:
        inherited["directed"] = probe.directed
    return inherited


def _names_no_source(spec: QuestionSet) -> bool:
    return not (spec.file or spec.tasks or spec.families or spec.sample_from or spec.directed)


def _sides(ws: Workspace) -> tuple[Picked, Picked] | None:
    """Split the probe's file of own questions, unless the evaluation names only other sources."""
    spec, settings = ws.experiment.probe.questions, ws.experiment.evaluation
    if not any(map(_names_no_source, settings.questions)):
        return None
    if (file := _own_file(ws, spec, spec.seed or 0)) is None:
        return None
    if (file, 0) not in (kept := opened(ws).sets):
        sides = _split_real(_wanted(file.questions, spec), settings.held_out or HELD_OUT)
        kept.update({(file, n): Picked(side, side, file) for n, side in enumerate(sides)})
    return kept[file, 0], kept[file, 1]


def _split_real(questions: list[Question], share: float) -> tuple[list[Question], list[Question]]:
    """Split a file. If it mixes generated questions with real ones, only real ones are held out.

    While those are few, that is all of them.
    """
    real = [question for question in questions if not question.is_generated]
    if len(real) == len(questions) or not any(question.is_own for question in real):
        return _split(questions, share)
    if len(real) > _LEAST_REAL_HELD_OUT:
        real = _split(real, max(share, _LEAST_REAL_HELD_OUT / len(real)))[1]
    held_out = {question.id for question in real}
    return [question for question in questions if question.id not in held_out], real


def _split(questions: list[Question], share: float) -> tuple[list[Question], list[Question]]:
    """Return the probe's side and the held-out one. A question's side depends on no other."""
    keys = [question.split_key or question.graph_id for question in questions]
    if len(set(keys)) == 1:
        keys = [question.graph_id for question in questions]
    lots = [int(digest({"split": key})[:8], 16) / 16**8 for key in keys]
    if len(ranked := sorted(set(lots))) == 1:
        return questions, questions  # A probe can run, and `run` says that this is too few.
    # The bound moves only if one side would be empty.
    bound = min(max(share, ranked[1]), ranked[-1])
    sides: tuple[list[Question], list[Question]] = [], []
    for question, lot in zip(questions, lots, strict=True):
        sides[lot < bound].append(question)
    return sides


def _questions(ws: Workspace, spec: QuestionSet, seed: int) -> Picked:
    if file := _own_file(ws, spec, seed):
        wanted = _wanted(file.questions, spec)
        return _sampled(Picked(wanted, wanted, file), spec.per_task, seed)
    stored = _kept(ws, spec, seed).get(
        lambda: (_make(spec, seed, ws.pins["generator"], ws.tables), {})
    )
    questions = with_plugins(ws, stored)
    return Picked(questions, questions)


def with_plugins(ws: Workspace, stored: list[Question]) -> list[Question]:
    """Work out and keep the plug-ins' answers and texts for some questions, before any call."""
    questions = ws.tables.solved(stored)
    if dropped := len(stored) - len(questions):
        notice(f"Left out {counted(dropped, 'stored question')} that a solver has no answer for.")
    for trf in filter(ws.tables.adds_text, ws.experiment.probe.trfs):
        for question in questions:
            ws.presenter.describe(question, trf)
    ws.keep_plugin_results()
    return questions


def _kept(ws: Workspace, spec: QuestionSet, seed: int) -> StoredQuestions:
    recipe = spec.model_dump(exclude={"name", *OWN_ONLY})
    recipe |= {"seed": seed, "generator": ws.pins["generator"]}
    for key, path in (("file", spec.file), ("sample_from", spec.sample_from)):
        recipe[key] = path and file_digest(Path(path))
        if path and not recipe[key]:
            cause = "cannot be read" if Path(path).is_file() else "does not exist"
            raise UserError(f"The {'question' if spec.file else 'graph'} file {path} {cause}.")
    recipe["reader"] = spec.file and _READER_VERSION
    recipe["plugins"] = ws.tables.shapes(spec.tasks or (), spec.families or (), spec.nodes)
    return StoredQuestions(ws, recipe)


def _own_file(ws: Workspace, spec: QuestionSet, seed: int) -> OwnFile | None:
    """Open a file that has own questions. Return None for any other set."""
    if not spec.file or _kept(ws, spec, seed).exists():
        return None
    file, options = Path(spec.file), spec.own_options(ws.select)
    bounds, kept, problems = options.bounds, opened(ws), ws.tables.problems
    extent = {"hops": bounds.hops or NEIGHBOURHOOD_HOPS, "max_edges": bounds.max_edges}
    recipe = {
        "file": file_digest(file),
        "graph": options.graph and options.graph.name,
        "extent": extent | {"attributes": bounds.attributes},
        "read": spec.read,
        "own": _OWN_VERSION,
        "any row": not options.needs_a_node or None,
    }
    stored = StoredQuestions(ws, recipe)
    if (key := (file, options, stored.name)) in kept.files:
        return kept.files[key]
    if not (stored.exists() or has_own_questions(file, problems)):
        return None
    for setting in LEARNED_ONLY if bounds.select == "neighbourhood" else ():
        if getattr(spec, setting) not in (None, CONTEXT_TOKENS):  # `init` writes the default.
            raise UserError(
                f"{setting} does not apply to a neighbourhood, which is what this experiment "
                'shows. Leave it out, or set select = "learned", which buys the calls again.'
            )
    questions: list[Question] = []

    def source(name: str) -> str | None:
        path = graph_path(name, file.parent) if name else options.graph
        return file_digest(path) if path else None

    @no_collection()
    def read() -> OwnRows:
        if key not in kept.rows:
            rows = OwnRows(file, options, kept.graphs)
            questions[:] = read_questions(file, problems, rows)
            kept.rows[key] = rows
        return kept.rows[key]

    def make() -> Made:
        sources = {name: source(name) for name in read().sources()}
        _refuse_unanswerable(file, questions, read().asked)
        return list({question.id: question for question in questions}.values()), sources

    found = with_plugins(ws, stored.get(make, source))
    aliases = options.aliases and (file_digest(options.aliases) or "unreadable")
    version = digest({"rows": stored.name, "graphs": stored.sources, "aliases": aliases})
    kept.files[key] = OwnFile(file, options, found, version, read)
    return kept.files[key]


def _lacks(question: Question, index: GraphIndex) -> str | None:
    """Say what a row's prompt would lack. An answer that is a node needs no attribute's value."""
    is_a_node = all(map(index.names.called, question.known.values or ()))
    spared = index.graph.attributes if is_a_node and not is_aggregate(question) else ()
    return why_unanswerable(index.graph, question.text or "", question.graph.about_names, spared)


def _refuse_unanswerable(file: Path, questions: list[Question], rows: dict[str, Asked]) -> None:
    """Stop if a question names a column or an attribute that its prompt would lack.

    A user who has chosen attributes has left the others out on purpose, as in `ask`.
    """
    lacking = [
        (question.text or "", why)
        for question in questions
        if (row := rows.get(question.id)) and not (question.is_generated or row.bounds.attributes)
        if (why := _lacks(question, row.index))
    ]
    if lacking:
        (text, why), others = lacking[0], len(lacking) - 1
        raise UserError(
            f"{file}: {quoted(text)}{f' (and {others:,} more)' * bool(others)}: {why}\n"
            "Nothing was bought. In a question set, such a flag is written as in "
            'attributes = ["owner"] or read = { weight = "km" }. Or remove the row.'
        )


def _make(spec: QuestionSet, seed: int, version: int, tables: Tables) -> list[Question]:
    if spec.file:
        questions = _wanted(read_questions(Path(spec.file), tables.problems), spec)
        return sample(questions, spec.per_task, seed) if spec.per_task else questions
    per_task, nodes = spec.per_task or DEFAULT_PER_TASK, spec.nodes or (3, 30)
    own = {SAMPLE: sampled_family(Path(spec.sample_from), nodes[0])} if spec.sample_from else {}
    return generate(
        spec.tasks,
        per_task,
        nodes,
        seed,
        version,
        families=[*(spec.families or ()), *own],
        directed=bool(spec.directed),
        problems=tables.problems,
        known_families=tables.families | own,
    )


def _wanted(questions: list[Question], spec: QuestionSet) -> list[Question]:
    least, most = spec.nodes or (0, float("inf"))
    tasks = list(dict.fromkeys(question.task for question in questions))
    for task in spec.tasks or ():
        if task not in tasks and task not in PROBLEMS:
            raise UserError(
                f"{spec.file} has no question with the tasks asked for. "
                + unknown("task", task, tasks)
            )
    distinct = {
        question.id: question
        for question in questions
        if (not spec.tasks or question.task in spec.tasks) and least <= question.nodes <= most
    }
    if not distinct:
        raise UserError(f"{spec.file} has no question with the tasks and nodes asked for.")
    return list(distinct.values())


def _sampled(picked: Picked, per_task: int | None, seed: int) -> Picked:
    if not per_task:
        return picked
    return picked._replace(questions=sample(picked.unsampled, per_task, seed))
