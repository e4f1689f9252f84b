"""An experiment's questions. They are stored when first made, and read back from then on."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from dynamictrf.console import counted, notice
from dynamictrf.digest import digest
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError, unknown
from dynamictrf.plugins.tables import Tables
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.families import SAMPLE
from dynamictrf.problems.generation import generate, sample
from dynamictrf.question import Question
from dynamictrf.readers.graphs.listing import no_collection
from dynamictrf.readers.held_out import sampled_family
from dynamictrf.readers.own_questions import Graphs, OwnRows, graph_path
from dynamictrf.readers.question_files import has_own_questions, read_questions
from dynamictrf.settings.questions import DEFAULT_PER_TASK, HELD_OUT, OWN_ONLY, QuestionSet
from dynamictrf.stages.stored_questions import Made, StoredQuestions, file_digest

# Raised when a file's rows come to mean something else, so that stored copies are read anew.
_READER_VERSION, _OWN_VERSION = 2, 1


@dataclass
class _Opened:
    """So that a command reads each file of own questions, and each of their graphs, once."""

    files: dict[object, list[Question]] = field(default_factory=dict)
    graphs: Graphs = field(default_factory=dict)


_OPENED: WeakKeyDictionary[Workspace, _Opened] = WeakKeyDictionary()


def probe_questions(ws: Workspace) -> list[Question]:
    spec = ws.experiment.probe.questions
    if sides := _sides(ws):
        questions = _sampled(sides[0], spec.per_task, spec.seed or 0)
    else:
        questions = _questions(ws, spec, spec.seed or 0)
    if ws.tables.used_digests():
        evaluation_sets(ws)  # While the plug-in is here: `status` needs them too.
    return questions


def evaluation_sets(ws: Workspace) -> dict[str, list[Question]]:
    """A set takes from the probe's what it does not say itself."""
    probe, settings = ws.experiment.probe.questions, ws.experiment.evaluation
    sets: dict[str, list[Question]] = {}
    sides = _sides(ws)
    for spec in settings.questions:
        held_out = sides[1] if sides and _names_no_source(spec) else None
        default = "held out" if held_out else "random"
        name = spec.name or (Path(spec.file).name.partition(".")[0] if spec.file else default)
        if name in sets:
            raise UserError(f"Two sets in evaluation.questions are named {name!r}. Rename one.")
        seed = (probe.seed or 0) + 1 if spec.seed is None else spec.seed
        if held_out:
            held_out = _wanted(held_out, spec.model_copy(update={"file": probe.file}))
            sets[name] = _sampled(held_out, None if settings.names_no_set else spec.per_task, seed)
        else:
            sets[name] = _questions(ws, spec.model_copy(update=_inherited(spec, probe)), seed)
    if graphs := _OPENED.get(ws, _Opened()).graphs:
        with suppress(UserError):  # Whatever needs the probe says what is wrong with it.
            _own_file(ws, probe, probe.seed or 0)
        graphs.clear()  # They can take a gigabyte.
    return sets


def _inherited(spec: QuestionSet, probe: QuestionSet) -> dict[str, Any]:
    if spec.file:
        return {key: getattr(probe, key) for key in OWN_ONLY if getattr(spec, key) is None}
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


def _sides(ws: Workspace) -> tuple[list[Question], list[Question]] | None:
    """The probe's file of own questions, split, where the evaluation has no others in mind."""
    spec, settings = ws.experiment.probe.questions, ws.experiment.evaluation
    if any(map(_names_no_source, settings.questions)) and (
        every := _own_file(ws, spec, spec.seed or 0)
    ):
        return _split(_wanted(every, spec), settings.held_out or HELD_OUT)
    return None


def _split(questions: list[Question], share: float) -> tuple[list[Question], list[Question]]:
    """For the probe, and held out. A side depends on no other question, unless one is empty."""
    keys = [question.split_key or question.graph_id for question in questions]
    if len(set(keys)) == 1:
        keys = [question.graph_id for question in questions]
    lots = [int(digest({"split": key})[:8], 16) / 16**8 for key in keys]
    if len(ranked := sorted(set(lots))) == 1:
        return questions, questions  # A probe can run, and `run` says that this is too few.
    bound = min(max(share, ranked[1]), ranked[-1])
    sides: tuple[list[Question], list[Question]] = [], []
    for question, lot in zip(questions, lots, strict=True):
        sides[lot < bound].append(question)
    return sides


def _questions(ws: Workspace, spec: QuestionSet, seed: int) -> list[Question]:
    if every := _own_file(ws, spec, seed):
        return _sampled(_wanted(every, spec), spec.per_task, seed)
    kept = _kept(ws, spec, seed)
    return _with_plugins(
        ws, kept.get(lambda: (_make(spec, seed, ws.pins["generator"], ws.tables), {}))
    )


def _with_plugins(ws: Workspace, stored: list[Question]) -> list[Question]:
    """A plug-in's answers and texts are worked out here: before any call, and to be kept."""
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


def _own_file(ws: Workspace, spec: QuestionSet, seed: int) -> list[Question] | None:
    """Every question of a file that has own ones, or None for any other set."""
    if not spec.file or _kept(ws, spec, seed).exists():
        return None
    file, options = Path(spec.file), spec.own_options
    recipe = {
        "file": file_digest(file),
        "graph": options.graph and options.graph.name,
        "extent": asdict(options.extent),
        "read": spec.read,
        "own": _OWN_VERSION,
    }
    stored, opened = StoredQuestions(ws, recipe), _OPENED.setdefault(ws, _Opened())
    if not (stored.exists() or has_own_questions(file, ws.tables.problems)):
        return None

    def source(name: str) -> str | None:
        path = graph_path(name, file.parent) if name else options.graph
        return file_digest(path) if path else None

    @no_collection()
    def read() -> Made:
        rows = OwnRows(file, options, opened.graphs)
        questions = read_questions(file, ws.tables.problems, rows)
        return list({q.id: q for q in questions}.values()), {n: source(n) for n in rows.sources()}

    if (key := (file, options, stored.name)) not in opened.files:
        opened.files[key] = _with_plugins(ws, stored.get(read, source))
    return opened.files[key]


def _make(spec: QuestionSet, seed: int, version: int, tables: Tables) -> list[Question]:
    if spec.file:
        questions = _wanted(read_questions(Path(spec.file), tables.problems), spec)
        return _sampled(questions, spec.per_task, seed)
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


def _sampled(questions: list[Question], per_task: int | None, seed: int) -> list[Question]:
    return sample(questions, per_task, seed) if per_task else questions
