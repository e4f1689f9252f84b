"""An experiment's questions. They are stored when first made, and read back from then on."""

from pathlib import Path

import orjson

from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.formats.question_files import read_questions
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.problems.generation import generate, sample
from dynamictrf.question import Question
from dynamictrf.settings.questions import DEFAULT_PER_TASK, QuestionSet


def probe_questions(ws: Workspace) -> list[Question]:
    return _stored(ws, ws.experiment.probe.questions, default_seed=0)


def evaluation_sets(ws: Workspace) -> dict[str, list[Question]]:
    """A generated set that names no tasks or sizes takes those of the probe."""
    probe = ws.experiment.probe.questions
    sets: dict[str, list[Question]] = {}
    for spec in ws.experiment.evaluation.questions:
        name = spec.name or (Path(spec.file).name.partition(".")[0] if spec.file else "random")
        if name in sets:
            raise UserError(f"Two sets in evaluation.questions are named {name!r}. Rename one.")
        if not spec.file and not probe.file:
            inherited = {"tasks": spec.tasks or probe.tasks, "nodes": spec.nodes or probe.nodes}
            spec = spec.model_copy(update=inherited)
        sets[name] = _stored(ws, spec, default_seed=(probe.seed or 0) + 1)
    return sets


def _stored(ws: Workspace, spec: QuestionSet, default_seed: int) -> list[Question]:
    seed = default_seed if spec.seed is None else spec.seed
    recipe = spec.model_dump(exclude={"name"}) | {"seed": seed, "generator": ws.pins["generator"]}
    if spec.file:
        if not Path(spec.file).is_file():
            raise UserError(f"The question file {spec.file} does not exist.")
        recipe["file"] = digest_bytes(Path(spec.file).read_bytes())
    name = f"questions/{digest(recipe)}.jsonl"
    if (data := ws.records.read(name)) is not None:
        return [Question.from_row(orjson.loads(line)) for line in data.splitlines()]
    questions = _make(spec, seed, ws.pins["generator"])
    ws.begin()
    ws.records.write(name, b"".join(orjson.dumps(q.to_row()) + b"\n" for q in questions))
    return questions


def _make(spec: QuestionSet, seed: int, version: int) -> list[Question]:
    if not spec.file:
        tasks = list(dict.fromkeys(spec.tasks or PROBE_TASKS))
        per_task, nodes = spec.per_task or DEFAULT_PER_TASK, spec.nodes or (3, 30)
        return generate(tasks, per_task, nodes, seed, version)
    least, most = spec.nodes or (0, float("inf"))
    distinct = {
        question.id: question
        for question in read_questions(Path(spec.file))
        if (not spec.tasks or question.task in spec.tasks) and least <= question.nodes <= most
    }
    if not distinct:
        raise UserError(f"{spec.file} has no question with the tasks and nodes asked for.")
    questions = list(distinct.values())
    return sample(questions, spec.per_task, seed) if spec.per_task else questions
