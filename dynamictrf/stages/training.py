"""Training the routers into the store, and publishing them as a version."""

from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import pandas as pd

from dynamictrf.console import counted, notice
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError, has_extra
from dynamictrf.gre import Outcomes, gre
from dynamictrf.problems.grading import chance
from dynamictrf.routers.training import train_routers, validation_score
from dynamictrf.stages import versions
from dynamictrf.stages.probing import preferences
from dynamictrf.stages.versions import Manifest
from dynamictrf.storage.folder import Folder

# Routers with different goals cannot be ranked, and the one in the file is the one wanted.
_GOALS = ("alpha", "tokens", "min_accuracy", "validation")


def train(ws: Workspace, outcomes: Outcomes) -> dict[str, Any]:
    """Return the manifest's entries on the routers. The same inputs are trained only once."""
    if not outcomes.samples.to_numpy().any():
        raise UserError(
            f"{ws.experiment.name} has no probe replies to train on, outside the graphs of its "
            "evaluation sets. Run first: dynamictrf probe"
        )
    inputs = _inputs_digest(ws, outcomes)
    folder = ws.records / "routers" / inputs
    summary: dict[str, Any] | None = folder.read_json("training.json")
    if summary is not None:
        notice("The outcomes and the settings are unchanged, so the routers are too.")
        return summary

    checkpoints = _checkpoints(ws)
    experiment = ws.experiment
    trained = train_routers(
        outcomes, experiment.router, checkpoints=checkpoints, k=experiment.probe.k
    )
    for kind, router in trained.routers.items():
        with TemporaryDirectory() as draft:
            router.save(Path(draft))
            Folder.at(draft).copy_to(folder / kind)
    summary = {
        "routers": inputs,
        "kinds": list(trained.routers),
        "chosen": trained.chosen,
        "validation": trained.validation,
        "notes": trained.notes,
    }
    folder.write_json("training.json", summary)
    Folder.at(str(checkpoints)).remove()
    return summary


def _checkpoints(ws: Workspace) -> Path:
    """In the store, or on the training machine's disk where the store is remote."""
    if ws.records.local:
        return ws.records.local / "checkpoints"
    return Path(gettempdir()) / f"dynamictrf-{digest_bytes(str(ws.records).encode())}"


def _inputs_digest(ws: Workspace, outcomes: Outcomes) -> str:
    table = pd.concat([outcomes.samples, outcomes.accuracy, outcomes.tokens], axis=1)
    settings = ws.experiment.router
    return digest(
        {
            "outcomes": digest_bytes(table.to_numpy(dtype=float).tobytes()),
            "questions": list(outcomes.questions),
            "trfs": outcomes.trfs,
            "k": ws.experiment.probe.k,
            "settings": settings.model_dump(),
            "torch": settings.kind == "auto" and has_extra("torch"),
            "code": version("dynamictrf"),
        }
    )[:16]


def publish(
    ws: Workspace, outcomes: Outcomes, training: Outcomes, routers: dict[str, Any]
) -> Manifest:
    """`routers` is what training returned. The caller holds the training lock."""
    labelled = preferences(ws, outcomes)
    numbers = versions.version_numbers(ws)
    previous = versions.read_manifest(ws, numbers[-1]) if numbers else None
    manifest: Manifest = {
        "version": numbers[-1] + 1 if numbers else 1,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "code_version": version("dynamictrf"),
        "settings": ws.experiment.model_dump(mode="json"),
        "pins": ws.pins,
        "served_models": sorted(ws.cache.index().served_models),
        "spent": asdict(ws.spent()),
        "counts": {
            "questions": len(outcomes.questions),
            "replies": int(outcomes.samples.to_numpy().sum()),
            "labelled": len(labelled),
            "no_preference": sum(not chosen for chosen in labelled["preferred"]),
            "in_evaluation": len(outcomes.questions) - len(training.questions),
        },
        **routers,
        **_task_figures(outcomes, ws.experiment.router.alpha),
    }
    manifest["moved"] = _moved(ws, previous, manifest, labelled) if previous else None
    manifest["promoted"], manifest["decision"] = _decide(ws, manifest, previous, training)
    versions.write_version(ws, manifest, labelled)
    if manifest["promoted"]:
        versions.make_current(ws, manifest["version"])
    return manifest


def describe(manifest: Manifest) -> list[str]:
    """What a person wants to know about a new version, a sentence a line."""
    counts, moved = manifest["counts"], manifest["moved"]
    lines = [
        f"Published version {manifest['version']}, with the {manifest['chosen']} router. "
        + manifest["decision"],
        f"Labelled {counts['labelled']:,} of {counted(counts['questions'], 'question')}, and no "
        f"TRF was ever right on {counts['no_preference']:,}.",
        *manifest["notes"],
    ]
    if unlabelled := counts["questions"] - counts["labelled"]:
        lines.append(f"Not labelled, for lack of samples: {counted(unlabelled, 'question')}.")
    if shared := counts["in_evaluation"]:
        lines.append(f"Left out of training: {counted(shared, 'question')} on evaluation graphs.")
    if moved:
        lines.append(
            f"Since version {moved['since']}, the preference moved on {moved['changed']:,} of "
            f"{counted(moved['compared'], 'shared question')}."
        )
        lines += [
            f"The best TRF for {task} moved from {before} to {after}."
            for task, (before, after) in moved["best_trf"].items()
        ]
    return lines


def _task_figures(outcomes: Outcomes, alpha: float) -> dict[str, Any]:
    accuracy = outcomes.accuracy.groupby(outcomes.tasks).mean().dropna(how="all")
    tokens = outcomes.tokens.groupby(outcomes.tasks).mean().loc[accuracy.index]
    guesses = pd.Series([chance(q) for q in outcomes.questions.values()], outcomes.samples.index)
    return {
        "accuracy": {task: row.dropna().to_dict() for task, row in accuracy.iterrows()},
        "chance": guesses.groupby(outcomes.tasks).mean().to_dict(),
        "best_trf": gre(accuracy, tokens, alpha).idxmax(axis=1).to_dict(),
    }


def _moved(
    ws: Workspace, previous: Manifest, manifest: Manifest, labelled: pd.DataFrame
) -> dict[str, Any]:
    earlier = versions.read_preferences(ws, previous["version"])
    before = dict(zip(earlier["question_id"], map(set, earlier["preferred"]), strict=True))
    shared = labelled[labelled["question_id"].isin(list(before))]
    rows = zip(shared["question_id"], shared["task"], shared["preferred"], strict=True)
    changed = Counter(task for id_, task, chosen in rows if set(chosen) != before[id_])
    return {
        "since": previous["version"],
        "compared": len(shared),
        "changed": changed.total(),
        "by_task": dict(changed),
        "best_trf": {
            task: [previous["best_trf"][task], trf]
            for task, trf in manifest["best_trf"].items()
            if previous["best_trf"].get(task, trf) != trf
        },
    }


def _decide(
    ws: Workspace, manifest: Manifest, previous: Manifest | None, training: Outcomes
) -> tuple[bool, str]:
    """Both routers are scored on today's validation replies."""
    number = versions.current_number(ws)
    if number is None or previous is None:
        return True, "It is current."
    current = versions.read_manifest(ws, number)
    if current["routers"] == manifest["routers"]:
        return True, f"It is current, and has the same router as version {number}."
    override = f"To use it anyway: dynamictrf versions EXP.toml --use {manifest['version']}"
    if previous["routers"] == manifest["routers"]:
        return False, f"Nothing has changed, so version {number} stays current. {override}"
    if not set(current["settings"]["probe"]["trfs"]) <= set(training.trfs):
        return True, f"It is current, since version {number} routes to TRFs no longer probed."
    before, now = current["settings"]["router"], manifest["settings"]["router"]
    if changed := [name for name in _GOALS if before[name] != now[name]]:
        return True, f"It is current, since version {number} had another {' and '.join(changed)}."
    old, new = (
        validation_score(versions.open_router(ws, m, m["chosen"]), training, ws.experiment.router)
        for m in (current, manifest)
    )
    if old is None or new is None:
        return True, "It is current. There are no validation replies to compare routers on."
    scores = f"validation GRE {new:.2f} against {old:.2f} for version {number}"
    if new >= old * (1 - 1e-9):
        return True, f"It is current: {scores}."
    return False, f"It is not current: {scores}. {override}"
