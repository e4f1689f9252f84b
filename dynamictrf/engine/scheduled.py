"""What scheduled runs have changed: the probe's size, the revision, and a run's own caps.

It is kept in the store, so that a Retry finds it, and so that every command sees the experiment
as the latest scheduled run left it.
"""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from dynamictrf.settings import Experiment
from dynamictrf.settings.operations import Schedule
from dynamictrf.settings.questions import DEFAULT_PER_TASK
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.ledger import Spend

_FILE = "schedule.json"


def start_scheduled_run(
    experiment: Experiment, records: Folder, spent: Spend, run_id: str, due: datetime
) -> Experiment:
    """Record the run, once, and return the experiment with the run's caps in force.

    Until the last run's probe is whole, a new run goes on with it. Otherwise a cap below the cost
    of one probe would buy the start of a new one every time, and never train.
    """
    schedule = experiment.schedule or Schedule(cron="")
    state = records.read_json(_FILE) or {"runs": {}, "newest": None}
    if run_id not in state["runs"]:
        last = state["runs"].get(state["newest"], {"grown": 0, "whole": True})
        if last["whole"]:
            day = due.astimezone(ZoneInfo(schedule.timezone)).date().isoformat()
            grown = last["grown"] + schedule.grow_by * (schedule.mode == "grow")
            last = {"revision": day * (schedule.mode == "refresh"), "grown": grown, "whole": False}
        state["runs"][run_id] = last | {"usd": spent.usd, "calls": spent.calls}
        state["newest"] = run_id
    start = state["runs"][run_id]
    records.write_json(_FILE, state | {"in_force": run_id})  # A Retry puts an older run in force.

    model = experiment.model
    caps = {
        "budget_usd": _tighter(model.budget_usd, start["usd"], schedule.budget_usd),
        "max_calls": _tighter(model.max_calls, start["calls"], schedule.max_calls),
    }
    return experiment.model_copy(update={"model": model.model_copy(update=caps)})


def finish_scheduled_probe(records: Folder) -> None:
    if state := records.read_json(_FILE):
        state["runs"][state["in_force"]]["whole"] = True
        records.write_json(_FILE, state)


def as_scheduled(experiment: Experiment, records: Folder) -> Experiment:
    """Apply what the schedule has done. The result has no schedule, so it cannot apply twice."""
    state = records.read_json(_FILE) if experiment.schedule else None
    if not experiment.schedule or not state:
        return experiment
    model, questions = experiment.model, experiment.probe.questions
    run = state["runs"][state["in_force"]]
    if experiment.schedule.mode == "refresh" and run["revision"]:
        revision = " ".join(filter(None, [model.revision, run["revision"]]))
        model = model.model_copy(update={"revision": revision})
    if run["grown"] and (questions.per_task or not questions.file):
        per_task = (questions.per_task or DEFAULT_PER_TASK) + run["grown"]
        questions = questions.model_copy(update={"per_task": per_task})
    probe = experiment.probe.model_copy(update={"questions": questions})
    return experiment.model_copy(update={"model": model, "probe": probe, "schedule": None})


def _tighter(overall: float | None, spent: float, per_run: float | None) -> Any:
    if per_run is None:
        return overall
    return spent + per_run if overall is None else min(overall, spent + per_run)
