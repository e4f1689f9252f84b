"""What surrounds each of an experiment's flows: its name, its record in the store, its alerts."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.exceptions import TerminationSignal
from prefect.runtime import deployment, flow_run

from dynamictrf.console import notice
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import CapError, QuotaError, StoppedError, StragglersError, UserError
from dynamictrf.flows.alerts import AlertSender, describe_error, spend
from dynamictrf.flows.parameters import require_deployed_cap
from dynamictrf.server.connecting import using_any_server
from dynamictrf.settings import Experiment
from dynamictrf.stages.runs import BEAT_S, Outcome, Run, close_killed_runs
from dynamictrf.storage.folder import Folder
from dynamictrf.tasks.privacy import concealing_errors, private_run, reads_users_files, revealed

P = ParamSpec("P")
R = TypeVar("R")

HANDED_OFF = "rebuild-stage"  # the tag of a run that a rebuild waits for
SPENT_LABEL = "dynamictrf.spent"

# An exception does not travel between flow runs, so a stage labels its run with the kind.
STOP_LABEL = "dynamictrf.stopped"
STOPS = {"cap": CapError, "quota": QuotaError, "stragglers": StragglersError}

_IN_A_RUN = ContextVar("in_a_run", default=False)


class ServerLost(KeyboardInterrupt):
    """The command's own Prefect server stays down. As at Ctrl-C, calls in flight are saved."""


class ConnectedFlow(Flow[P, R]):
    """A flow that finds or starts a Prefect server, and gives its caller the full error.

    As a subflow it does neither: Prefect would record the full error as the calling flow's.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if flow_run.id:
            return super().__call__(*args, **kwargs)
        with using_any_server():
            try:
                return super().__call__(*args, **kwargs)
            except Exception as error:
                if (full := revealed(error)) is error:
                    raise
            raise full


def experiment_flow(function: Callable[P, R]) -> Flow[P, R]:
    """Make a flow of a function whose first parameter is `experiment`."""
    # Prefect saves a failed run's error in its result storage, whatever `persist_result` says. As
    # JSON that is the message alone, where a pickle would hold the concealed error too.
    unsaved: dict[str, Any] = {"persist_result": False, "result_serializer": "json"}
    return ConnectedFlow(function, name=function.__name__, flow_run_name=_run_name, **unsaved)


def is_deployed() -> bool:
    """Return whether this flow run came from a deployment, and is not a user's subflow."""
    return deployment.id is not None and flow_run.parent_flow_run_id is None


def name_for(experiment: str, flow: str) -> str:
    """Return the name for a flow run that starts now, such as acme-probe-20270104-0300."""
    return f"{experiment}-{flow}-{datetime.now(UTC):%Y%m%d-%H%M}"


def _run_name() -> str:
    """Name the current flow run. A Retry, and a stage that was handed off, keep their names."""
    given = flow_run.parameters["experiment"]
    experiment = given["name"] if isinstance(given, dict) else given.name
    name, flow = str(flow_run.name), str(flow_run.flow_name)
    return name if name.startswith(f"{experiment}-{flow}-") else name_for(experiment, flow)


@contextmanager
def recorded(experiment: Experiment, flow: str) -> Iterator[None]:
    """Run a flow's body: check its parameters, record it, send its alerts and conceal its errors.

    A stage of a rebuild leaves the alerts to the rebuild, so that each event is reported once.
    """
    if _IN_A_RUN.get():
        with concealing_errors():
            yield
        return
    require_deployed_cap(experiment, flow)
    watch = _handed_off_run if HANDED_OFF in flow_run.tags else _outermost_run
    token = _IN_A_RUN.set(True)
    try:
        with (
            private_run(reads_users_files(experiment)),
            concealing_errors(),
            watch(experiment, flow),
        ):
            yield
    finally:
        _IN_A_RUN.reset(token)


@contextmanager
def _handed_off_run(experiment: Experiment, flow: str) -> Iterator[None]:
    """Leave a stage's error for the rebuild: its kind on the flow run, its text in the store."""
    run = Run(flow=flow, name=str(flow_run.name), deployed=True, flow_run_id=flow_run.id)
    try:
        yield
    except Exception as error:
        if isinstance(error, StoppedError):
            kinds = (name for name, kind in STOPS.items() if isinstance(error, kind))
            _label(STOP_LABEL, next(kinds, ""))
        run.outcome, run.message = _outcome(error), describe_error(revealed(error))
        with suppress(UserError):
            run.beat(Workspace(experiment).records)
        raise


@contextmanager
def _outermost_run(experiment: Experiment, flow: str) -> Iterator[None]:
    """Keep the run's record in the store up to date, and send its alerts."""
    alerts, watched_by_server = AlertSender(experiment, flow), flow == "rebuild" and is_deployed()
    run = Run(flow=flow, name=str(flow_run.name), deployed=watched_by_server)
    records, block = None, None
    try:
        block, block_error = _load_block(alerts)
        ws = Workspace(experiment)
        ws.begin()
        records = ws.records
        if block_error and not watched_by_server:
            raise block_error
        if block_error:  # Stopping would lose the rebuild, and nobody would hear of that either.
            notice(f"This run can send no alert. {block_error}")
        for killed in close_killed_runs(records):
            if not killed.deployed:  # The server has reported those.
                alerts.killed(killed)
        with _heartbeat(run, records, experiment), alerts.watching_the_model():
            yield
        run.outcome = "completed"
    except BaseException as error:
        run.outcome = _outcome(error)
        if run.outcome != "interrupted":
            run.message = describe_error(revealed(error))
            if block and not (watched_by_server and run.outcome == "crashed"):
                alerts.failed(error)
        raise
    finally:
        if records:
            run.beat(records)


def _load_block(alerts: AlertSender) -> tuple[object, UserError | None]:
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
def _heartbeat(run: Run, records: Folder, experiment: Experiment) -> Iterator[None]:
    """Save the run's record at intervals, to show that it is alive.

    A deployed run also puts its spend on the flow run, where the server finds it after a crash.
    """
    done = threading.Event()

    def beat() -> None:
        run.beat(records)
        if run.deployed and experiment.alerts:
            _label(SPENT_LABEL, spend(experiment))

    def keep_beating() -> None:
        while not done.wait(BEAT_S):
            beat()

    beat()  # The first comes before any call, however soon the run is killed.
    thread = threading.Thread(target=copy_context().run, args=[keep_beating], daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(5)


def _label(name: str, value: str) -> None:
    with suppress(Exception), get_client(sync_client=True) as client:
        client.update_flow_run_labels(UUID(flow_run.id), {name: value})
