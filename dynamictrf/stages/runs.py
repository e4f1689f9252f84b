"""A record of each run in the store, so that `status` needs no Prefect server."""

import re
import socket
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from dynamictrf.console import notice
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.lease import is_running, this_process

BEAT_S = 20.0
_SILENCE = timedelta(minutes=2)
_KEPT = 30
_RECORD = re.compile(r"\d{8}T\d{12}-[0-9a-f]{8}\.json")

Outcome = Literal["completed", "stopped", "failed", "interrupted", "crashed"]


def _now() -> datetime:
    return datetime.now(UTC)


class Run(BaseModel):
    """The record of one flow run. `outcome` is None until it ends, and stays so if it is killed."""

    flow: str
    name: str
    deployed: bool
    flow_run_id: str | None = None  # of a failed stage, for the rebuild that waits for it
    id: str = Field(default_factory=lambda: f"{_now():%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}")
    host: str = Field(default_factory=socket.gethostname)
    process: dict[str, Any] = Field(default_factory=this_process)
    started_at: AwareDatetime = Field(default_factory=_now)
    seen_at: AwareDatetime = Field(default_factory=_now)
    outcome: Outcome | None = None
    message: str = ""

    @property
    def active(self) -> bool:
        """Whether it is still going. On another machine, only its heartbeat tells."""
        if self.outcome:
            return False
        running = is_running(self.process)
        return _now() - self.seen_at < _SILENCE if running is None else running

    def beat(self, records: Folder) -> None:
        """Save the record with the present time, as a sign of life."""
        self.seen_at = _now()
        self.save(records)

    def save(self, records: Folder) -> None:
        with suppress(OSError):  # A store that cannot be written is the flow's to report.
            (records / "runs").write_json(f"{self.id}.json", self.model_dump(mode="json"))


def read_runs(records: Folder) -> list[Run]:
    """Read the records, oldest first. A damaged one is removed: a live run writes it again."""
    folder, runs = records / "runs", []
    names = sorted(filter(_RECORD.fullmatch, folder.names()))
    for name, data in zip(names, folder.each(folder.read, names), strict=True):
        try:
            runs += [] if data is None else [Run.model_validate_json(data)]
        except ValidationError:
            notice(f"{folder}/{name} is damaged, so that run is forgotten.")
            with suppress(OSError):
                folder.delete(name)
    return runs


def close_killed_runs(records: Folder) -> list[Run]:
    """Mark the runs that were killed as crashed, and return them. Delete the oldest records."""
    runs = read_runs(records)
    killed = [run for run in runs if not run.outcome and not run.active]
    for run in killed:
        run.outcome = "crashed"
        run.save(records)
    for run in runs[:-_KEPT]:
        if run.outcome:
            (records / "runs").delete(f"{run.id}.json")
    return killed


def run_status(records: Folder) -> dict[str, Any]:
    """Return the active run and the last one that ended, as `status --json` prints them."""
    runs = [(run, run.active) for run in read_runs(records)]
    active = next((run for run, going in runs if going), None)
    last = max((run for run, going in runs if not going), key=lambda r: r.seen_at, default=None)

    def facts(run: Run) -> dict[str, Any]:
        started = run.started_at.isoformat(timespec="seconds")
        return {"flow": run.flow, "name": run.name, "host": run.host, "started_at": started}

    return {
        "active_run": active and facts(active) | {"pid": active.process["pid"]},
        "last_run": last
        and facts(last)
        | {
            "ended_at": last.seen_at.isoformat(timespec="seconds"),
            "seconds": round((last.seen_at - last.started_at).total_seconds()),
            "outcome": last.outcome or "crashed",
            "message": last.message,
        },
    }


def describe_runs(found: dict[str, Any]) -> list[str]:
    """Put what `run_status` found into lines of text."""

    def shown(time: str) -> str:
        return f"{datetime.fromisoformat(time):%Y-%m-%d %H:%M} UTC"

    lines = []
    if run := found["active_run"]:
        lines.append(
            f"Running: {run['name']}, since {shown(run['started_at'])} "
            f"(process {run['pid']} on {run['host']})."
        )
    if run := found["last_run"]:
        outcome = "was interrupted" if run["outcome"] == "interrupted" else run["outcome"]
        when = f"at {shown(run['ended_at'])}, after {timedelta(seconds=run['seconds'])}"
        lines.append(f"Last run: {run['name']} {outcome} {when}. {run['message']}".rstrip())
    return lines
