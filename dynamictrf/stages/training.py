"""Training the routers into the store, and publishing them as a version."""

from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import pandas as pd

from dynamictrf.console import counted, notice
from dynamictrf.digest import digest_bytes
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.grading import chance
from dynamictrf.gre import Objective, Outcomes
from dynamictrf.routers.outcome import filled
from dynamictrf.routers.recommending import candidate_kinds, recommend, sample_routes
from dynamictrf.routers.training import train_routers
from dynamictrf.stages import versions
from dynamictrf.stages.fitting import inputs_digest, save_router
from dynamictrf.stages.probing import preferences
from dynamictrf.stages.records import DamagedVersionError, read_record
from dynamictrf.stages.selecting import Selecting, open_selector, todays_selecting
from dynamictrf.stages.versions import Current, Manifest
from dynamictrf.storage.folder import DamagedFileError, Folder

_SUMMARY = ("routers", "kinds", "chosen", "validation", "notes")


def train(ws: Workspace, outcomes: Outcomes) -> dict[str, Any]:
    """Train and store the routers, and return the manifest's entries on them.

    The same inputs are trained only once.
    """
    _require_a_probe(ws, outcomes)
    inputs = inputs_digest(ws, outcomes)
    folder = ws.records / "routers" / inputs
    if summary := read_record(folder, "training.json", _SUMMARY):
        if all(versions.intact_router(ws, summary, kind) for kind in summary["kinds"]):
            notice("The outcomes and the settings are unchanged, so the routers are too.")
            return {name: value for name, value in summary.items() if name != "sizes"}
        notice(f"A file in {folder} is missing or damaged. Training again.")

    checkpoints = _checkpoints(ws)
    experiment = ws.experiment
    trained = train_routers(
        outcomes, experiment.router, checkpoints=checkpoints, k=experiment.probe.k
    )
    sizes = {kind: save_router(router, folder / kind) for kind, router in trained.routers.items()}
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
    """Check that the probe has gone far enough to train on."""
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


def _checkpoints(ws: Workspace) -> Path:
    """Return the checkpoints' folder: in the store or, if that is remote, on this machine."""
    if ws.records.local:
        return ws.records.local / "checkpoints"
    return Path(gettempdir()) / f"dynamictrf-{digest_bytes(str(ws.records).encode())}"


def publish(
    ws: Workspace, outcomes: Outcomes, training: Outcomes, routers: dict[str, Any]
) -> Manifest:
    """Publish a version with the `routers` that `train` returned, under the training lock.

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
        "selector": todays_selecting(ws).selector,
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
        **_task_figures(outcomes, Objective.of(ws.experiment.router)),
    }
    if previous and _is_a_repeat(ws, previous, manifest):
        manifest = previous | {"unchanged": True}
        versions.read_preferences(ws, previous["version"])  # This repairs them.
    else:
        manifest["recommendation"] = _from_the_probe(ws, manifest, training)
        manifest["moved"] = _moved(ws, previous, manifest, labelled) if previous else None
    manifest["promoted"], manifest["decision"] = _decide(ws, manifest)
    if "unchanged" not in manifest:
        versions.write_version(ws, manifest, labelled)
    if manifest["promoted"]:
        versions.make_current(ws, manifest["version"], "publish", manifest["decision"])
    return manifest


def _from_the_probe(ws: Workspace, manifest: Manifest, training: Outcomes) -> dict[str, Any]:
    """Return what the version is to serve until it has been evaluated."""
    settings = ws.experiment.router
    kinds = candidate_kinds(manifest["chosen"], settings)
    routes = sample_routes({k: versions.open_router(ws, manifest, k) for k in kinds}, training)
    return asdict(recommend(training, None, routes, settings, manifest["chance"]))


def _is_a_repeat(ws: Workspace, previous: Manifest, manifest: Manifest) -> bool:
    def content(of: Manifest) -> list[Any]:
        settings = of["settings"]
        asked = settings["model"]["revision"], settings["evaluation"]["questions"]
        return [of["routers"], of["counts"], of["accuracy"], Selecting.of(of), *asked]

    return content(previous) == content(manifest) and not versions.model_change(ws, previous)


def describe(manifest: Manifest) -> list[str]:
    """Describe a new version in lines of text."""
    if "unchanged" in manifest:
        return [f"Nothing has changed since version {manifest['version']}. {manifest['decision']}"]
    counts, moved = manifest["counts"], manifest["moved"]
    labelled = (
        f"Labelled {counts['labelled']:,} of {counted(counts['questions'], 'question')}, and no "
        f"TRF was ever right on {counts['no_preference']:,}."
    )
    if manifest["settings"]["probe"].get("plan") == "adaptive":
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


def _task_figures(outcomes: Outcomes, objective: Objective) -> dict[str, Any]:
    even = filled(outcomes)
    accuracy = even.accuracy.groupby(even.tasks).mean().dropna(how="all")
    cost = even.cost(objective).groupby(even.tasks).mean().loc[accuracy.index]
    scores = objective.scores(accuracy.fillna(-1).to_numpy(), cost.fillna(1).to_numpy())
    guesses = pd.Series([chance(q) for q in outcomes.questions.values()], outcomes.samples.index)
    return {
        "accuracy": {task: row.dropna().to_dict() for task, row in accuracy.iterrows()},
        "chance": guesses.groupby(outcomes.tasks).mean().to_dict(),
        "best_trf": pd.DataFrame(scores, accuracy.index, accuracy.columns).idxmax(axis=1).to_dict(),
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


def _decide(ws: Workspace, manifest: Manifest) -> tuple[bool, str]:
    """Return whether the version becomes current at once, and a sentence that says why."""
    if (current := versions.read_current(ws)) is None or current.newest == 0:
        return True, "It is current."
    if current.version == manifest["version"]:
        return False, "It stays current."
    verdict = _first_decision(ws, manifest, current)
    # Read again, since repairs can take time, and a pin may have come meanwhile.
    if (current := versions.read_current(ws)) and current.pinned:
        return False, (
            f"It is not current, since version {current.version} is pinned. "
            "To release that: dynamictrf versions EXP.toml --unpin"
        )
    return verdict


def _first_decision(ws: Workspace, manifest: Manifest, held: Current) -> tuple[bool, str]:
    """Replace a current version that cannot serve. Any other waits for the evaluation's gate."""
    number = held.version
    try:
        current = versions.read_manifest(ws, number)
        for kind in versions.kinds_to_open(current):
            versions.open_router(ws, current, kind, slow=True)
        versions.read_preferences(ws, number)
        open_selector(ws, Selecting.of(current).selector)
    except (DamagedVersionError, DamagedFileError) as error:
        notice(str(error).partition("\n")[0])
        return True, f"It is current, since version {number} is damaged."
    if (change := versions.model_change(ws, current)) and change.another_model:
        return True, f"It is current, since version {number} was trained for {change}."
    if not set(versions.routed_trfs(current)) <= set(ws.experiment.probe.trfs):
        return True, f"It is current, since version {number} routes to TRFs no longer probed."
    override = versions.how_to_override(manifest["version"])
    if versions.was_passed_over(ws, manifest, held):
        return False, f"Its router was passed over, so version {number} stays current. {override}"
    return False, (
        f"Version {number} stays current until `dynamictrf evaluate` shows that this one is no "
        f"worse. {override}"
    )
