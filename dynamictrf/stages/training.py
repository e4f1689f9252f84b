"""Training the routers into the store, and publishing them as a version."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import pandas as pd
from pydantic import ValidationError

from dynamictrf.console import counted, notice
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError, has_extra
from dynamictrf.grading import chance
from dynamictrf.gre import Outcomes, gre
from dynamictrf.routers.base import Router
from dynamictrf.routers.outcome import filled
from dynamictrf.routers.training import train_routers, validation_score
from dynamictrf.settings import Experiment
from dynamictrf.stages import versions
from dynamictrf.stages.probing import preferences, probe_outcomes, training_outcomes
from dynamictrf.stages.versions import Current, DamagedVersionError, Manifest
from dynamictrf.storage.folder import Folder

# Routers with different goals cannot be ranked, and the one in the file is the one wanted.
_GOALS = ("alpha", "tokens", "min_accuracy", "validation")
_SUMMARY = ("routers", "kinds", "chosen", "validation", "notes")


def train(ws: Workspace, outcomes: Outcomes) -> dict[str, Any]:
    """Return the manifest's entries on the routers. The same inputs are trained only once."""
    _require_a_probe(ws, outcomes)
    inputs = _inputs_digest(ws, outcomes)
    folder = ws.records / "routers" / inputs
    if summary := versions.read_record(folder, "training.json", _SUMMARY):
        if all(versions.intact_router(ws, summary, kind) for kind in summary["kinds"]):
            notice("The outcomes and the settings are unchanged, so the routers are too.")
            return {name: value for name, value in summary.items() if name != "sizes"}
        notice(f"A file in {folder} is missing or damaged. Training again.")

    checkpoints = _checkpoints(ws)
    experiment = ws.experiment
    trained = train_routers(
        outcomes, experiment.router, checkpoints=checkpoints, k=experiment.probe.k
    )
    sizes = {kind: _save(router, folder / kind) for kind, router in trained.routers.items()}
    summary = {
        "routers": inputs,
        "kinds": list(trained.routers),
        "chosen": trained.chosen,
        "validation": trained.validation,
        "notes": trained.notes,
    }
    folder.write_json("training.json", summary | {"sizes": sizes})
    Folder.at(str(checkpoints)).remove()
    return summary


def _require_a_probe(ws: Workspace, outcomes: Outcomes) -> None:
    """The one check that the probe has gone far enough to train on."""
    name, k = ws.experiment.name, ws.experiment.probe.k
    if not outcomes.samples.to_numpy().any():
        raise UserError(
            f"{name} has no probe replies to train on, outside the graphs of its "
            "evaluation sets. Run first: dynamictrf probe"
        )
    if outcomes.adaptive:
        if (asked := outcomes.samples.sum()).min() == 0:
            raise UserError(
                f"{name} has no probe reply in {asked.idxmin()} yet.\nRun first: dynamictrf probe"
            )
    elif not outcomes.complete(k).questions:
        fewest = outcomes.samples.max().idxmin()
        raise UserError(
            f"No question of {name} has k = {k} samples of every TRF, so none can be labelled: "
            f"{fewest} has at most {outcomes.samples[fewest].max()}.\nRun first: dynamictrf probe"
        )


def _save(router: Router, folder: Folder) -> dict[str, int]:
    """Return each file's size."""
    with TemporaryDirectory() as path:
        router.save(Path(path))
        draft = Folder.at(path)
        draft.copy_to(folder)
        return draft.files(recursive=True)


def remake_router(ws: Workspace, manifest: Manifest, kind: str) -> Router | None:
    """None if the version's inputs are no longer what they were."""
    if (then := _as_trained(ws, manifest)) is None:
        return None
    settings = then.experiment.router.model_copy(update={"kind": kind})
    router = train_routers(training_outcomes(then), settings, k=then.experiment.probe.k).routers[
        kind
    ]
    sizes = _save(router, versions.router_folder(ws, manifest, kind))
    folder = ws.records / "routers" / manifest["routers"]
    if summary := versions.read_record(folder, "training.json", ["sizes"]):
        summary["sizes"][kind] = sizes
        folder.write_json("training.json", summary)
    return router


def remake_preferences(ws: Workspace, manifest: Manifest) -> pd.DataFrame | None:
    """None if the version's inputs are no longer what they were."""
    if (then := _as_trained(ws, manifest)) is None:
        return None
    labelled = preferences(then, probe_outcomes(then))
    versions.write_preferences(ws, manifest["version"], labelled)
    return labelled


def _as_trained(ws: Workspace, manifest: Manifest) -> Workspace | None:
    """The experiment as a version had it, if the replies in hand give the same outcomes."""
    names = ("prompts", "model", "probe", "router", "evaluation")
    settings = {name: manifest["settings"][name] for name in names} | {"schedule": None}
    with suppress(UserError, ValidationError):
        then = Workspace(
            Experiment.model_validate(ws.experiment.model_dump(mode="json") | settings)
        )
        if _inputs_digest(then, training_outcomes(then)) == manifest["routers"]:
            return then
    return None


def _checkpoints(ws: Workspace) -> Path:
    """In the store, or on the training machine's disk where the store is remote."""
    if ws.records.local:
        return ws.records.local / "checkpoints"
    return Path(gettempdir()) / f"dynamictrf-{digest_bytes(str(ws.records).encode())}"


def _inputs_digest(ws: Workspace, outcomes: Outcomes) -> str:
    table = pd.concat([outcomes.samples, outcomes.accuracy, outcomes.tokens], axis=1)
    settings, prior = ws.experiment.router, outcomes.prior
    return digest(
        {
            "outcomes": digest_bytes(table.to_numpy(dtype=float).tobytes()),
            "questions": list(outcomes.questions),
            "trfs": outcomes.trfs,
            "k": ws.experiment.probe.k,
            "adaptive": outcomes.adaptive or None,
            "prior": prior and digest_bytes(prior.gre(settings.alpha).round(3).to_csv().encode()),
            "settings": settings.model_dump(),
            "torch": settings.kind == "auto" and has_extra("torch"),
            "code": version("dynamictrf"),
        }
    )[:16]


def publish(
    ws: Workspace, outcomes: Outcomes, training: Outcomes, routers: dict[str, Any]
) -> Manifest:
    """`routers` is what training returned. The caller holds the training lock.

    If nothing is new, the latest manifest comes back, with `unchanged` and today's decision.
    """
    labelled = preferences(ws, outcomes)
    current, numbers, previous = versions.read_current(ws), versions.version_numbers(ws), None
    try:
        previous = versions.read_manifest(ws, numbers[-1]) if numbers else None
    except DamagedVersionError as error:
        notice(str(error))
    taken = [*numbers, current.version, current.newest or 0] if current else numbers
    manifest: Manifest = {
        "version": max(taken, default=0) + 1,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "code_version": version("dynamictrf"),
        "settings": ws.experiment.model_dump(mode="json"),
        "model": ws.identity,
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
    if previous and _is_a_repeat(ws, previous, manifest):
        manifest = previous | {"unchanged": True}
        versions.read_preferences(ws, previous["version"])  # This repairs them.
    else:
        manifest["moved"] = _moved(ws, previous, manifest, labelled) if previous else None
    manifest["promoted"], manifest["decision"] = _decide(ws, manifest, previous, training)
    if "unchanged" not in manifest:
        versions.write_version(ws, manifest, labelled)
    if manifest["promoted"]:
        versions.make_current(ws, manifest["version"], "publish", manifest["decision"])
    return manifest


def _is_a_repeat(ws: Workspace, previous: Manifest, manifest: Manifest) -> bool:
    def content(of: Manifest) -> list[Any]:
        settings = of["settings"]
        asked = settings["model"]["revision"], settings["evaluation"]["questions"]
        return [of["routers"], of["counts"], of["accuracy"], *asked]

    return content(previous) == content(manifest) and not versions.model_change(ws, previous)


def describe(manifest: Manifest) -> list[str]:
    """What a person wants to know about a new version, a sentence a line."""
    if "unchanged" in manifest:
        return [f"Nothing has changed since version {manifest['version']}. {manifest['decision']}"]
    counts, moved = manifest["counts"], manifest["moved"]
    labelled = (
        f"Labelled {counts['labelled']:,} of {counted(counts['questions'], 'question')}, and no "
        f"TRF was ever right on {counts['no_preference']:,}."
    )
    if _is_adaptive(manifest):
        labelled = f"Predicted the preferences of {counted(counts['labelled'], 'question')}."
    lines = [
        f"Published version {manifest['version']}, with the {manifest['chosen']} router. "
        + manifest["decision"],
        labelled,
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


def _is_adaptive(manifest: Manifest) -> bool:
    return bool(manifest["settings"]["probe"].get("plan") == "adaptive")


def _task_figures(outcomes: Outcomes, alpha: float) -> dict[str, Any]:
    even = filled(outcomes)
    accuracy = even.accuracy.groupby(even.tasks).mean().dropna(how="all")
    tokens = even.tokens.groupby(even.tasks).mean().loc[accuracy.index]
    guesses = pd.Series([chance(q) for q in outcomes.questions.values()], outcomes.samples.index)
    return {
        "accuracy": {task: row.dropna().to_dict() for task, row in accuracy.iterrows()},
        "chance": guesses.groupby(outcomes.tasks).mean().to_dict(),
        "best_trf": gre(accuracy, tokens, alpha).idxmax(axis=1).to_dict(),
    }


def _moved(
    ws: Workspace, previous: Manifest, manifest: Manifest, labelled: pd.DataFrame
) -> dict[str, Any] | None:
    try:
        earlier = versions.read_preferences(ws, previous["version"])
    except DamagedVersionError as error:
        notice(str(error).partition("\n")[0])
        return None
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
    """Whether the version is to become current, and why."""
    if (current := versions.read_current(ws)) is None or current.newest == 0:
        return True, "It is current."
    if current.version == manifest["version"]:
        return False, "It stays current."
    verdict = _gate(ws, manifest, previous, current, training)
    # Read again, since the comparison takes time, and a pin may have come meanwhile.
    if (current := versions.read_current(ws)) and current.pinned:
        return False, (
            f"It is not current, since version {current.version} is pinned. "
            "To release that: dynamictrf versions EXP.toml --unpin"
        )
    return verdict


def _cells(manifest: Manifest) -> set[tuple[str, str]]:
    return {(task, trf) for task, row in manifest["accuracy"].items() for trf in row}


def _gate(
    ws: Workspace, manifest: Manifest, previous: Manifest | None, held: Current, training: Outcomes
) -> tuple[bool, str]:
    """Both routers are scored on today's validation replies."""
    number = held.version
    try:
        current = versions.read_manifest(ws, number)
        kinds = versions.kinds_to_open(current)
        routers = {kind: versions.open_router(ws, current, kind, slow=True) for kind in kinds}
        versions.read_preferences(ws, number)
    except DamagedVersionError as error:
        notice(str(error).partition("\n")[0])
        return True, f"It is current, since version {number} is damaged."
    if (change := versions.model_change(ws, current)) and change.settings.keys() != {"revision"}:
        return True, f"It is current, since version {number} was trained for {change}."
    if current["routers"] == manifest["routers"]:
        return True, f"It is current, and has the same router as version {number}."
    override = f"To use it anyway: dynamictrf versions EXP.toml --use {manifest['version']}"
    passed_over = previous and (held.newest is None or previous["version"] <= held.newest)
    if previous and passed_over and previous["routers"] == manifest["routers"]:
        return False, f"Its router was passed over, so version {number} stays current. {override}"
    if not set(current["settings"]["probe"]["trfs"]) <= set(training.trfs):
        return True, f"It is current, since version {number} routes to TRFs no longer probed."
    before, now = current["settings"]["router"], manifest["settings"]["router"]
    if changed := [name for name in _GOALS if before[name] != now[name]]:
        return True, f"It is current, since version {number} had another {' and '.join(changed)}."
    if _is_adaptive(current) or _is_adaptive(manifest):
        # Such a router has learned from the validation graphs, which would flatter it.
        then, today = current["counts"]["replies"], manifest["counts"]["replies"]
        if then > today and not change and _cells(manifest) <= _cells(current):
            fewer = f"it has {today:,} replies against {then:,} for version {number}"
            return False, f"It is not current: {fewer}. {override}"
        return True, "It is current. An adaptive probe holds no replies out to compare routers on."
    old, new = (
        validation_score(router, training, ws.experiment.router)
        for router in (
            routers[current["chosen"]],
            versions.open_router(ws, manifest, manifest["chosen"]),
        )
    )
    if old is None or new is None:
        return True, "It is current. There are no validation replies to compare routers on."
    scores = f"validation GRE {new:.2f} against {old:.2f} for version {number}"
    if new >= old * (1 - 1e-9):
        return True, f"It is current: {scores}."
    return False, f"It is not current: {scores}. {override}"
