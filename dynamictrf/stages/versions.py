"""Published versions of the preferences, the routers and the selector, and which one is current."""

import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from dynamictrf.console import notice
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError, has_extra, require_extra
from dynamictrf.routers.base import FILE_NAME, FORMAT_VERSION, Router, load_router
from dynamictrf.routers.recommendation import Advice, Recommendation, plain_trf
from dynamictrf.settings.router import ROUTERS, RouterSettings
from dynamictrf.stages.records import DamagedVersionError, read_record
from dynamictrf.storage.folder import Folder

if TYPE_CHECKING:  # `ask` has no need of it, and it takes half a second to import.
    import pandas as pd

Manifest = dict[str, Any]

RECOMMENDATION = "recommendation.json"

_MANIFEST_FIELDS = ("version", "settings", "counts", "routers", "kinds", "chosen", "accuracy")
_TRAINED = ("routers", "selector")
# The parts of a model's identity that say which model it is. The rest say how it is asked.
_WHICH_MODEL = {"provider", "name", "commit", "adapter"}
# The first release's manifests have no identity, only the settings that it came from.
_IDENTITY_SETTINGS = (
    *("provider", "name", "adapter", "revision", "temperature", "top_p", "max_tokens"),
    *("reasoning_effort", "image_detail", "image_splitting", "extra"),
)


@dataclass(frozen=True)
class Published:
    """A version with its routers loaded, and what it serves."""

    number: int
    routers: dict[str, Router]
    chosen: str
    manifest: Manifest
    recommendation: Recommendation


@dataclass(frozen=True)
class Current:
    """The version that serves. `newest` was the latest when it was chosen, if that is known."""

    version: int
    pinned: bool = False
    newest: int | None = None


@dataclass(frozen=True)
class ModelChange:
    """The values then and now of each setting that can change a reply."""

    settings: dict[str, tuple[Any, Any]]

    @property
    def another_model(self) -> bool:
        return bool(self.settings.keys() & _WHICH_MODEL)

    def __str__(self) -> str:
        def shown(value: object) -> str:
            return "unset" if value is None else json.dumps(value, ensure_ascii=False)

        changes = (f"{k} was {shown(a)} and is {shown(b)}" for k, (a, b) in self.settings.items())
        what = "another model" if self.another_model else "other model settings"
        return f"{what} ({'; '.join(changes)})"


def version_numbers(ws: Workspace) -> list[int]:
    files = (ws.records / "versions").files(recursive=True)
    found = (re.fullmatch(r"([0-9]{4,})/manifest\.json", name) for name in files)
    return sorted(int(match[1]) for match in found if match)


def read_manifest(ws: Workspace, number: int) -> Manifest:
    folder = _folder(ws, number)
    if manifest := read_record(folder, "manifest.json", _MANIFEST_FIELDS):
        return manifest
    raise DamagedVersionError(
        f"{folder}/manifest.json is missing or damaged.\nRestore it from a backup, choose another "
        "version with `dynamictrf versions EXP.toml --use N`, or publish a new one with "
        "`dynamictrf train`."
    )


def readable_manifests(ws: Workspace) -> list[Manifest]:
    """Read every manifest, oldest first. A damaged one is named, and left out."""
    manifests, numbers = [], version_numbers(ws)
    begun = (int(name) for name in (ws.records / "versions").names() if name.isdecimal())
    # The newest folder may be a publication under way.
    for number in sorted({*numbers, *(n for n in begun if n < max(numbers, default=0))}):
        try:
            manifests.append(read_manifest(ws, number))
        except DamagedVersionError as error:
            notice(str(error))
    return manifests


def write_version(ws: Workspace, manifest: Manifest, preferences: "pd.DataFrame") -> None:
    """Store a new version. The manifest goes last, since a version exists once it has one."""
    write_preferences(ws, manifest["version"], preferences)
    _folder(ws, manifest["version"]).write_json("manifest.json", manifest, replace=False)


def write_preferences(ws: Workspace, number: int, preferences: "pd.DataFrame") -> None:
    _folder(ws, number).write("preferences.parquet", preferences.to_parquet(index=False))


def read_preferences(ws: Workspace, number: int) -> "pd.DataFrame":
    import pandas as pd

    folder = _folder(ws, number)
    data = folder.read("preferences.parquet")
    with suppress(ValueError, OSError):
        return pd.read_parquet(io.BytesIO(data or b""))

    from dynamictrf.stages.fitting import remake_preferences

    damage = f"{folder}/preferences.parquet is missing or damaged."
    if (preferences := remake_preferences(ws, read_manifest(ws, number))) is None:
        raise DamagedVersionError(f"{damage}\n{_train_again(ws)}")
    write_preferences(ws, number, preferences)
    notice(f"{damage} It was made again.")
    return preferences


def read_current(ws: Workspace) -> Current | None:
    record = read_record(ws.records, "current.json", ["version"])
    if record and isinstance(record["version"], int):
        return Current(record["version"], bool(record.get("pinned")), record.get("newest"))
    if not (numbers := version_numbers(ws)):
        return None
    changes = history(ws)
    if numbers == [1] and not changes and not ws.records.exists("current.json"):
        return Current(1, newest=0)  # The first publication is under way, or was cut off.
    last = changes[-1] if changes else {"version": numbers[-1], "pinned": False}
    raise UserError(
        f"{ws.records}/current.json is missing or damaged.\nChoose the current version again: "
        f"dynamictrf versions EXP.toml --{'pin' if last['pinned'] else 'use'} {last['version']}"
    )


def current_number(ws: Workspace) -> int | None:
    return current.version if (current := read_current(ws)) else None


def current_manifest(ws: Workspace) -> Manifest | None:
    return read_manifest(ws, current.version) if (current := read_current(ws)) else None


def current_stamp(ws: Workspace) -> object:
    """Return a value that changes whenever what is served may have changed."""
    with suppress(UserError):  # Whoever needs the router says what is damaged.
        if manifest := current_manifest(ws):
            sizes = router_folder(ws, manifest, manifest["chosen"]).files(recursive=True)
            advice = kept_folder(ws, manifest["version"]).read(RECOMMENDATION)
            return manifest, _is_pinned(ws), sizes, advice
    return ws.records.read("current.json"), version_numbers(ws)


def make_current(ws: Workspace, number: int, action: str = "use", reason: str = "") -> None:
    """Make a version current, by `publish`, `use` or `pin`. Only a pin replaces a pin."""
    numbers, before = version_numbers(ws), None
    if number not in numbers:
        known = ", ".join(map(str, numbers)) or "none yet"
        raise UserError(f"{ws.experiment.name} has no version {number}. Its versions: {known}.")
    read_manifest(ws, number)
    with suppress(UserError):  # This is how a damaged current.json is replaced.
        before = read_current(ws)
    if before and before.pinned and action != "pin":
        move = f"Move the pin with --pin {number}, or first release"
        way = "Release" if number == before.version else move
        raise UserError(f"Version {before.version} is pinned. {way} it with --unpin.")
    _change(ws, Current(number, action == "pin", numbers[-1]), action, reason)


def unpin(ws: Workspace, reason: str = "") -> None:
    """Release the pin. The version stays current until a newer one passes the gate."""
    if (current := read_current(ws)) and current.pinned:
        _change(ws, replace(current, pinned=False), "unpin", reason)
    else:
        notice("No version is pinned.")


def _change(ws: Workspace, current: Current, action: str, reason: str) -> None:
    ws.records.write_json("current.json", asdict(current))
    entry = {"at": datetime.now(UTC).isoformat(timespec="seconds"), "action": action}
    state = {"version": current.version, "pinned": current.pinned, "reason": reason or None}
    # Numbered, and not named by the time: the machines that write here share no clock.
    number = max(_history_numbers(ws), default=0) + 1
    ws.records.write_json(f"history/{number:04}.json", entry | state)


def history(ws: Workspace) -> list[dict[str, Any]]:
    """Return each change of the current version or of its pin, oldest first."""
    changes = []
    for name in (f"history/{number:04}.json" for number in _history_numbers(ws)):
        if change := read_record(ws.records, name, ["at", "action", "version", "pinned", "reason"]):
            changes.append(change)
        else:
            notice(f"{ws.records}/{name} is damaged, and left out. Restore it, or delete it.")
    return changes


def _history_numbers(ws: Workspace) -> list[int]:
    found = (re.fullmatch(r"([0-9]{4,})\.json", name) for name in (ws.records / "history").files())
    return sorted(int(match[1]) for match in found if match)


def model_change(ws: Workspace, record: Mapping[str, Any]) -> ModelChange | None:
    """Return how the model has changed since a manifest or an evaluation was written.

    The revision of a scheduled refresh is no change.
    """
    if "model" in record:
        then, now = dict(record["model"]), dict(ws.identity)
    else:
        both = record["settings"]["model"], ws.experiment.model.model_dump(mode="json")
        then, now = ({name: model.get(name) for name in _IDENTITY_SETTINGS} for model in both)
    if then.get("revision") != now.get("revision"):
        for model in (then, now):
            model["revision"] = _without_refresh(ws, model.get("revision"))
    pairs = {name: (then.get(name), now.get(name)) for name in then | now}
    changed = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    return ModelChange(changed) if changed else None


def _without_refresh(ws: Workspace, revision: str | None) -> str | None:
    runs = (ws.records.read_json("schedule.json") or {}).get("runs", {}).values()
    own, _, day = (revision or "").rpartition(" ")
    return (own or None) if any(run.get("revision") == day for run in runs) else revision


def stale_warning(ws: Workspace, manifest: Manifest) -> str | None:
    """Return a warning if the model has changed since the version was trained."""
    if (change := model_change(ws, manifest)) is None:
        return None
    unused = ", so its router is not used" if change.another_model else ""
    unpin = "`dynamictrf versions EXP.toml --unpin`, then " if _is_pinned(ws) else ""
    return (
        f"Version {manifest['version']} was trained for {change}{unused}. "
        f"Bring it up to date with {unpin}`dynamictrf run`."
    )


def fits_the_model(ws: Workspace, manifest: Manifest) -> bool:
    return not ((change := model_change(ws, manifest)) and change.another_model)


def router_folder(ws: Workspace, manifest: Manifest, kind: str) -> Folder:
    """Return a router's folder, which versions trained from the same inputs share."""
    return ws.records / f"routers/{manifest['routers']}/{kind}"


def intact_router(ws: Workspace, manifest: Manifest, kind: str) -> Router | None:
    """Load a router, or return None if it is damaged.

    A network can load without some of its files, so their sizes are checked too.
    """
    folder = router_folder(ws, manifest, kind)
    summary = read_record(ws.records, f"routers/{manifest['routers']}/training.json", ["sizes"])
    sizes = summary["sizes"].get(kind, {}) if summary else {}
    if not sizes.items() <= folder.files(recursive=True).items():
        return None
    if not (record := read_record(folder, FILE_NAME, ["kind", "format_version"])):
        return None
    if extra := ROUTERS[kind].extra:
        require_extra(extra, f"The {kind} router in {folder}")
    with folder.on_disk() as path:
        try:
            return load_router(path)
        except UserError:
            if record["format_version"] > FORMAT_VERSION:
                raise
            return None


def open_router(ws: Workspace, manifest: Manifest, kind: str, *, slow: bool = False) -> Router:
    """Load a router, training it again if it is damaged. A network is retrained only if `slow`."""
    if router := intact_router(ws, manifest, kind):
        return router

    from dynamictrf.stages.fitting import remake_router, save_router  # This imports pandas.

    damage = f"A file of the router in {router_folder(ws, manifest, kind)} is missing or damaged."
    if (ROUTERS[kind].extra and not slow) or not (router := remake_router(ws, manifest, kind)):
        raise DamagedVersionError(f"{damage}\n{_train_again(ws)}")
    sizes = save_router(router, router_folder(ws, manifest, kind))
    folder = ws.records / "routers" / manifest["routers"]
    if summary := read_record(folder, "training.json", ["sizes"]):
        summary["sizes"][kind] = sizes
        folder.write_json("training.json", summary)
    notice(f"{damage} It was trained again.")
    return router


def kinds_to_open(manifest: Manifest) -> list[str]:
    """Return a version's kinds of router, less an unchosen one that this machine cannot load."""
    return [
        kind
        for kind in manifest["kinds"]
        if kind == manifest["chosen"] or not (extra := ROUTERS[kind].extra) or has_extra(extra)
    ]


def open_version(ws: Workspace, manifest: Manifest, *, chosen_only: bool = False) -> Published:
    """Load a version. `chosen_only` loads only the routers that it may serve."""
    recommendation, kinds = read_recommendation(ws, manifest), kinds_to_open(manifest)
    if chosen_only:  # The outcome router is also what knows the range of the probe's graphs.
        kinds = [kind for kind in kinds if kind in (manifest["chosen"], "outcome")]
    routers = {kind: open_router(ws, manifest, kind) for kind in kinds}
    return Published(manifest["version"], routers, manifest["chosen"], manifest, recommendation)


def kept_folder(ws: Workspace, number: int) -> Folder:
    """Return the folder of a version's latest evaluation."""
    return ws.records / f"evaluations/{number:04}"


def read_recommendation(ws: Workspace, manifest: Manifest) -> Recommendation:
    """Return what a version's evaluation recommends or, until it has one, what its probe does."""
    folder, settings = kept_folder(ws, manifest["version"]), manifest["settings"]
    plain = Advice(plain_trf(settings["probe"]["trfs"]))
    goal = RouterSettings.model_construct(**settings["router"]).goal
    verdict = read_record(folder, "verdict.json", ["use", "outcome"])
    if folder.exists(RECOMMENDATION) or (verdict and "confirmed" in verdict):
        with suppress(AttributeError, KeyError, TypeError):
            return Recommendation.from_json(read_record(folder, RECOMMENDATION, []) or {})
        notice(
            f"{folder}/{RECOMMENDATION} is missing or damaged, so {plain.trf} is sent for every "
            "task. `dynamictrf evaluate` makes it again."
        )
        return Recommendation({}, plain, goal)
    if "recommendation" in manifest:
        return Recommendation.from_json(manifest["recommendation"])
    # An earlier release served its chosen router. That stands, unless its verdict rejected it.
    router = f"{manifest['chosen']} router"
    rejected = verdict and verdict["use"] != router and verdict["outcome"] != "too_few"
    if verdict and rejected and verdict["use"] == "lookup router":
        return Recommendation(
            {t: Advice(trf) for t, trf in manifest["best_trf"].items()}, plain, goal
        )
    return Recommendation({}, plain if rejected else Advice(router=manifest["chosen"]), goal)


def routed_trfs(manifest: Manifest) -> list[str]:
    """Return the TRFs that a version's probe has replies in."""
    return list(dict.fromkeys(trf for task in manifest["accuracy"].values() for trf in task))


def waiting_manifest(ws: Workspace) -> Manifest | None:
    """Return the newest version, if it is waiting for the gate to make it current."""
    current, numbers = read_current(ws), version_numbers(ws)
    if current and not current.pinned and max(numbers, default=0) > current.version:
        with suppress(DamagedVersionError):
            newest = read_manifest(ws, numbers[-1])
            if "recommendation" in newest and not was_passed_over(ws, newest, current):
                return newest
    return None


def was_passed_over(ws: Workspace, manifest: Manifest, current: Current) -> bool:
    """Tell whether the user went back to the current version from this one's very routers."""
    if not current.newest or current.newest == current.version:
        return False
    newest = read_record(_folder(ws, current.newest), "manifest.json", ["routers"])
    return newest is not None and all(newest.get(k) == manifest.get(k) for k in _TRAINED)


def how_to_override(number: int) -> str:
    return f"To use it anyway: dynamictrf versions EXP.toml --use {number}"


def current_routers(ws: Workspace, *, chosen_only: bool = False) -> Published | None:
    """Open the current version. Return None if there is none, or it is another model's."""
    if (manifest := current_manifest(ws)) is None or not fits_the_model(ws, manifest):
        return None
    return open_version(ws, manifest, chosen_only=chosen_only)


def _is_pinned(ws: Workspace) -> bool:
    return bool((current := read_current(ws)) and current.pinned)


def _train_again(ws: Workspace) -> str:
    pin = " If the damage remains, release the pin first, with --unpin." if _is_pinned(ws) else ""
    return f"Train it again, which buys nothing, with `dynamictrf train`.{pin}"


def _folder(ws: Workspace, number: int) -> Folder:
    return ws.records / "versions" / f"{number:04}"
