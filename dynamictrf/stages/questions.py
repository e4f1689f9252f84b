"""An experiment's questions. They are stored when first made, and read back from then on."""

from pathlib import Path
from typing import Any

import orjson

from dynamictrf.console import counted, notice
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.formats.held_out import sampled_family
from dynamictrf.formats.question_files import read_questions
from dynamictrf.plugins.tables import Tables
from dynamictrf.problems.families import SAMPLE
from dynamictrf.problems.generation import generate, sample
from dynamictrf.question import Question
from dynamictrf.settings.questions import DEFAULT_PER_TASK, QuestionSet

# Raised when a file's rows come to mean something else, so that stored copies are read anew.
_READER_VERSION = 2


def probe_questions(ws: Workspace) -> list[Question]:
    questions = _stored(ws, ws.experiment.probe.questions, default_seed=0)
    if ws.tables.used_digests():
        evaluation_sets(ws)  # While the plug-in is here: `status` needs them too.
    return questions


def evaluation_sets(ws: Workspace) -> dict[str, list[Question]]:
    """A generated set takes the probe's tasks, sizes, families and direction by default."""
    probe = ws.experiment.probe.questions
    sets: dict[str, list[Question]] = {}
    for spec in ws.experiment.evaluation.questions:
        name = spec.name or (Path(spec.file).name.partition(".")[0] if spec.file else "random")
        if name in sets:
            raise UserError(f"Two sets in evaluation.questions are named {name!r}. Rename one.")
        if not spec.file and not probe.file:
            inherited: dict[str, Any] = {
                "tasks": spec.tasks or probe.tasks,
                "nodes": spec.nodes or probe.nodes,
            }
            if not (spec.families or spec.sample_from):
                inherited |= {"families": probe.families, "sample_from": probe.sample_from}
            if spec.directed is None:
                inherited["directed"] = probe.directed
            spec = spec.model_copy(update=inherited)
        sets[name] = _stored(ws, spec, default_seed=(probe.seed or 0) + 1)
    return sets


def _stored(ws: Workspace, spec: QuestionSet, default_seed: int) -> list[Question]:
    """A plug-in's answers and texts are worked out here: before any call, and to be kept."""
    stored = _read_or_made(ws, spec, default_seed)
    questions = ws.tables.solved(stored)
    if dropped := len(stored) - len(questions):
        notice(f"Left out {counted(dropped, 'stored question')} that a solver has no answer for.")
    for trf in filter(ws.tables.adds_text, ws.experiment.probe.trfs):
        for question in questions:
            ws.presenter.describe(question, trf)
    ws.keep_plugin_results()
    return questions


def _read_or_made(ws: Workspace, spec: QuestionSet, default_seed: int) -> list[Question]:
    seed = default_seed if spec.seed is None else spec.seed
    recipe = spec.model_dump(exclude={"name"}) | {"seed": seed, "generator": ws.pins["generator"]}
    for key, path in (("file", spec.file), ("sample_from", spec.sample_from)):
        if path and not Path(path).is_file():
            raise UserError(
                f"The {'question' if spec.file else 'graph'} file {path} does not exist."
            )
        recipe[key] = path and digest_bytes(Path(path).read_bytes())
    recipe["reader"] = spec.file and _READER_VERSION
    recipe["plugins"] = ws.tables.shapes(spec.tasks or (), spec.families or ())
    name = f"questions/{digest(recipe)}.jsonl"
    if (data := ws.records.read(name)) is not None:
        return [Question.from_row(orjson.loads(line)) for line in data.splitlines()]
    questions = _make(spec, seed, ws.pins["generator"], ws.tables)
    ws.begin()
    ws.records.write(name, b"".join(orjson.dumps(q.to_row()) + b"\n" for q in questions))
    return questions


def _make(spec: QuestionSet, seed: int, version: int, tables: Tables) -> list[Question]:
    if not spec.file:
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
    least, most = spec.nodes or (0, float("inf"))
    distinct = {
        question.id: question
        for question in read_questions(Path(spec.file), tables.problems)
        if (not spec.tasks or question.task in spec.tasks) and least <= question.nodes <= most
    }
    if not distinct:
        raise UserError(f"{spec.file} has no question with the tasks and nodes asked for.")
    questions = list(distinct.values())
    return sample(questions, spec.per_task, seed) if spec.per_task else questions
