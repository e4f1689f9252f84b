"""Training the selectors of an experiment's own questions, and keeping them in the store.

The final selector learns from the probe's side of the file, and is published with the version. The
probe's own questions are cross-fitted: each fold has a selector that learned from the others.
"""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from dynamictrf.console import notice
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.workspace import Workspace, selection_of
from dynamictrf.graph.bounds import Select
from dynamictrf.graph.linking import subjects
from dynamictrf.graph.names import folded
from dynamictrf.graph.selection.labels import Example
from dynamictrf.graph.selection.learned import FOLDS, UNTRAINED, Learned
from dynamictrf.question import Question
from dynamictrf.readers.own_questions import Asked
from dynamictrf.stages.question_sets import Picked, held_out_sets, opened, probe_set
from dynamictrf.stages.records import DamagedVersionError, read_record

SELECTION_VERSION = 1  # Raising it selects every experiment's parts again, which buys calls.
FEWEST_EXAMPLES, MOST_EXAMPLES = 10, 2000


class Selecting(NamedTuple):
    """How a version chooses what to show."""

    select: Select
    selector: str | None = None  # its name in the store; None if there were too few examples

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "Selecting":
        return cls(selection_of(manifest.get("pins", {})), manifest.get("selector"))


class Selectors(NamedTuple):
    """The names of the selectors that one state of the files gives."""

    final: str | None = None
    folds: tuple[str, ...] = ()


def todays_selecting(ws: Workspace) -> Selecting:
    """Return how a version would choose what to show, if it were trained now."""
    return Selecting(ws.select, trained_selectors(ws).final)


def has_selection(ws: Workspace) -> bool:
    """Tell whether the experiment learns what to show, and has own questions to show it to."""
    sets = [ws.experiment.probe.questions, *ws.experiment.evaluation.questions]
    if ws.select != "learned" or not any(spec.file for spec in sets):
        return False
    return any(picked.file for picked in (probe_set(ws), *held_out_sets(ws).values()))


def trained_selectors(ws: Workspace, *, again: bool = False) -> Selectors:
    """Return the selectors for today's files, training them unless they are stored."""
    wanted = ws.select == "learned" or "direct" in ws.experiment.probe.trfs
    if not (wanted and ws.experiment.probe.questions.file and (picked := probe_set(ws)).file):
        return Selectors()
    held_out = held_out_sets(ws).values()
    inputs = {
        "examples": [picked.file.version, [question.id for question in picked.unsampled]],
        "held out": [[p.file.version, [q.id for q in p.questions]] for p in held_out if p.file],
        "selection": SELECTION_VERSION,
    }
    name = f"selections/{digest(inputs)}.json"
    if not again and (record := read_record(ws.records, name, ["final", "folds"])):
        return Selectors(record["final"], tuple(record["folds"]))
    selectors = _train(ws, picked, [p for p in held_out if p.file])
    ws.begin()
    ws.records.write_json(name, selectors._asdict())
    return selectors


def folds_of(picked: Picked, *, unsampled: bool = False) -> list[int]:
    """Return each question's fold, which follows from its split key alone."""
    one_key = len({question.split_key for question in picked.unsampled}) == 1
    questions = picked.unsampled if unsampled else picked.questions
    keys = (q.graph_id if one_key else q.split_key for q in questions if picked.file)
    return [int(digest({"fold": key})[:8], 16) % FOLDS for key in keys] or [0] * len(questions)


def keys_of(question: Question, asked: Asked | None) -> frozenset[str]:
    """Return the keys that a question shares with its rewordings.

    The split key goes by exact names, so a second key goes by the nodes that a typo may stand for.
    """
    if asked is None:
        return frozenset([question.graph_id])
    linked_to = asked.index.cached(keys_of, dict[tuple[str, tuple[int, ...]], tuple[int, ...]])
    if (wording := (question.text or "", asked.about)) not in linked_to:
        linked = subjects(asked.index.linker.mentions(wording[0], about=asked.about))
        linked_to[wording] = max(linked, key=lambda m: m.strength).nodes if linked else ()
    names = asked.index.graph.names.take(linked_to[wording])
    answers = map(folded, question.known.values or ())
    by_links = digest({"about": sorted(names), "answers": sorted(answers)})[:16]
    return frozenset([question.graph_id, by_links])


def _train(ws: Workspace, picked: Picked, held_out: list[Picked]) -> Selectors:
    """Train on the graph that most of the probe's questions are about."""
    from dynamictrf.graph.selection.calibration import learn  # This imports scipy.

    asked = picked.file.asked if picked.file else {}
    placed = zip(picked.unsampled, folds_of(picked, unsampled=True), strict=True)
    rows = [
        (question, asked[question.id], fold) for question, fold in placed if question.id in asked
    ]
    commonest = Counter(row.index for _, row, _ in rows).most_common(1)
    if not commonest or commonest[0][1] < FEWEST_EXAMPLES:
        return Selectors()
    index = commonest[0][0]
    evaluated = {
        key
        for other in held_out
        for question in other.questions
        for key in keys_of(question, other.file.asked.get(question.id) if other.file else None)
    }
    examples, folds = [], [set[str]() for _ in range(FOLDS)]
    for question, row, fold in rows:
        keys, known = keys_of(question, row), question.known
        folds[fold] |= keys
        if row.index is index and keys.isdisjoint(evaluated):
            any_will_do = known.match == "any"
            text, answers = question.text or "", known.values or ()
            generated = question.is_generated
            examples.append(Example(text, answers, any_will_do, row.about, keys, generated))
    if len(examples) < FEWEST_EXAMPLES:
        return Selectors()
    # In order of a hash, so that the file's order changes nothing, and a new row little.
    # Real ones come first, so that none is cut in favour of a generated one.
    examples.sort(key=lambda e: (e.generated, digest({"text": e.text, "keys": sorted(e.keys)})))
    final, others = learn(index, examples[:MOST_EXAMPLES], folds)
    return Selectors(_store(ws, final), tuple(_store(ws, learned) for learned in others))


def _store(ws: Workspace, learned: Learned) -> str:
    """Write a selector under the digest of its bytes, and return that name."""
    data = json.dumps(learned.to_json(), sort_keys=True, separators=(",", ":")).encode()
    name = digest_bytes(data)[:16]
    ws.begin()
    ws.records.write(f"selectors/{name}.json", data)
    return name


def open_selector(ws: Workspace, name: str | None) -> Learned:
    """Load a stored selector. A damaged one is trained again, if the files are as they were."""
    if name is None:
        return UNTRAINED
    if name not in (loaded := opened(ws).selectors):
        if (data := _intact(ws, name)) is None:
            damage = f"{ws.records}/selectors/{name}.json is missing or damaged."
            trained_selectors(ws, again=True)
            if (data := _intact(ws, name)) is None:
                raise DamagedVersionError(
                    f"{damage}\nRestore it from a backup, or publish a new version with "
                    "`dynamictrf run`."
                )
            notice(f"{damage} It was trained again.")
        loaded[name] = Learned.from_json(json.loads(data))
    return loaded[name]


def _intact(ws: Workspace, name: str) -> bytes | None:
    data = ws.records.read(f"selectors/{name}.json")
    return data if data is not None and digest_bytes(data).startswith(name) else None
