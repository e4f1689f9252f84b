"""What goes around each of an experiment's flows: its name, its record and its alerts."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from datetime import UTC, datetime
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.exceptions import TerminationSignal
from prefect.runtime import deployment, flow_run

from dynamictrf.console import notice
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import CapError, QuotaError, StoppedError, StragglersError, UserError
from dynamictrf.flows.alerts import Alerts, describe_error, spend
from dynamictrf.settings import Experiment
from dynamictrf.stages.runs import BEAT_S, Outcome, Run, close_killed_runs
from dynamictrf.storage.folder import Folder

HANDED_OFF = "rebuild-stage"  # the tag of a run that a rebuild waits for
SPENT_LABEL = "dynamictrf.spent"

# An exception does not travel between flow runs, so a stage labels its run with the kind.
STOP_LABEL = "dynamictrf.stopped"
STOPS = {"cap": CapError, "quota": QuotaError, "stragglers": StragglersError}

_IN_A_RUN = ContextVar("in_a_run", default=False)


class ServerLost(KeyboardInterrupt):
    """The command's own Prefect server stays down. As at Ctrl-C, calls in flight are saved."""


def is_deployed() -> bool:
    """Whether this very flow run came from a deployment, and not a user's flow around it."""
    return deployment.id is not None and flow_run.parent_flow_run_id is None


def name_for(experiment: str, flow: str) -> str:
    return f"{experiment}-{flow}-{datetime.now(UTC):%Y%m%d-%H%M}"


def run_name() -> str:
    """For a flow's `flow_run_name`. A Retry, and a stage that was handed off, keep theirs."""
    given = flow_run.parameters["experiment"]
    experiment = given["name"] if isinstance(given, dict) else given.name
    name, flow = str(flow_run.name), str(flow_run.flow_name)
    return name if name.startswith(f"{experiment}-{flow}-") else name_for(experiment, flow)


@contextmanager
def recorded(experiment: Experiment, flow: str) -> Iterator[None]:
    """A stage of a rebuild leaves the record and the alerts to it, so that each event has one."""
    if _IN_A_RUN.get():
        yield
        return
    token = _IN_A_RUN.set(True)
    try:
        with _labelling_stops() if HANDED_OFF in flow_run.tags else _own_run(experiment, flow):
            yield
    finally:
        _IN_A_RUN.reset(token)


@contextmanager
def _labelling_stops() -> Iterator[None]:
    try:
        yield
    except StoppedError as error:
        _label(STOP_LABEL, next((n for n, kind in STOPS.items() if isinstance(error, kind)), ""))
        raise


@contextmanager
def _own_run(experiment: Experiment, flow: str) -> Iterator[None]:
    alerts, watched = Alerts(experiment, flow), flow == "rebuild" and is_deployed()
    run = Run(flow=flow, name=str(flow_run.name), deployed=watched)
    records, hook = None, None
    try:
        hook, fault = _hook(alerts)
        ws = Workspace(experiment)
        ws.begin()
        records = ws.records
        if fault and not watched:
            raise fault
        if fault:  # Stopping would lose the rebuild, and nobody would hear of that either.
            notice(f"This run can send no alert. {fault}")
        for killed in close_killed_runs(records):
            if not killed.deployed:  # The server has told of those.
                alerts.killed(killed)
        with _beating(run, records, experiment), alerts.watching_the_model():
            yield
        run.outcome = "completed"
    except BaseException as error:
        run.outcome = _outcome(error)
        run.message = "" if run.outcome == "interrupted" else describe_error(error)
        if hook and run.outcome != "interrupted" and not (watched and run.outcome == "crashed"):
            alerts.failed(error)
        raise
    finally:
        if records:
            run.beat(records)


def _hook(alerts: Alerts) -> tuple[object, UserError | None]:
    try:
        return alerts.block, None
    except UserError as error:
        return None, error


def _outcome(error: BaseException) -> Outcome:
    if isinstance(error, Exception):
        return "stopped" if isinstance(error, CapError | QuotaError) else "failed"
    if isinstance(error, TerminationSignal) and deployment.id:  # This is how a worker cancels.
        return "interrupted"
    return "interrupted" if type(error) is KeyboardInterrupt else "crashed"


@contextmanager
def _beating(run: Run, records: Folder, experiment: Experiment) -> Iterator[None]:
    """The spend goes on the flow run too, where the server finds it for a crash's alert."""
    done = threading.Event()

    def beat() -> None:
        told = None
        while True:
            if run.deployed and experiment.alerts and (spent := spend(experiment)) != told:
                _label(SPENT_LABEL, told := spent)
            if done.wait(BEAT_S):
                return
            run.beat(records)

    run.beat(records)
    heart = threading.Thread(target=copy_context().run, args=[beat], daemon=True)
    heart.start()
    try:
        yield
    finally:
        done.set()
        heart.join(5)


def _label(name: str, value: str) -> None:
    with suppress(Exception), get_client(sync_client=True) as client:
        client.update_flow_run_labels(UUID(flow_run.id), {name: value})
