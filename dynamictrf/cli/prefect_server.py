"""The Prefect server that a command talks to: the user's, or one started for the command.

Prefect's own temporary server drops task records at exit, and dies with the flow on Ctrl-C.
"""

import logging
import os
import re
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from dynamictrf.console import notice
from dynamictrf.errors import ExpectedError, StoppedError, UserError

if TYPE_CHECKING:
    from dynamictrf.deployments.server import Server

_API_SETTING = re.compile(rb"(?i)api[._]url|prefect\.api|\[api\]|\bapi\s*=")

# Work to do while the server starts. Its argument tells when to stop.
Meanwhile = Callable[[Callable[[], bool]], None]


@contextmanager
def prefect_server() -> Iterator[None]:
    with launching_server() as connect:
        connect(lambda _: None)
        yield


@contextmanager
def launching_server() -> Iterator[Callable[[Meanwhile], None]]:
    """Yield at once. Flows can run when the function that this yields has returned.

    The server takes longest, so it is launched before we import Prefect, unless a setting may
    name another. That one could have the same database.
    """
    from dynamictrf.deployments.server import launched_server

    # Our notices and errors say it all in the terminal. The UI still gets Prefect's logs.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    stack, early = ExitStack(), None

    def connect(meanwhile: Meanwhile) -> None:
        if _configured_url():
            stack.close()
            configured_server()
            return
        server = early or stack.enter_context(launched_server(ui=False))
        meanwhile(server.settled)
        server.wait_until_ready()
        stack.enter_context(_own_server(server))

    try:
        with stack:
            if not _may_name_a_server():
                with suppress(UserError):
                    early = stack.enter_context(launched_server(ui=False))
            yield connect
    except KeyboardInterrupt:
        notice("Interrupted. Run the same command again to resume from what is saved.")
        raise


def _may_name_a_server() -> bool:
    """A look at the places that Prefect takes settings from, without importing it."""
    from dynamictrf.deployments.server import prefect_home

    profiles = os.environ.get("PREFECT_PROFILES_PATH") or prefect_home() / "profiles.toml"
    for file in map(Path, (profiles, ".env", "prefect.toml", "pyproject.toml")):
        with suppress(OSError):
            if _API_SETTING.search(file.expanduser().read_bytes()):
                return True
    return bool(os.environ.get("PREFECT_API_URL"))


@contextmanager
def _own_server(server: "Server") -> Iterator[None]:
    from dynamictrf.deployments.server import restarting
    from dynamictrf.flows.runs import ServerLost

    gone = threading.Event()
    logging.raiseExceptions = False  # Or Prefect prints each log that it could not deliver.
    stopped = StoppedError(
        f"This command's Prefect server died. Its logs are in {server.log.parent}.\n"
        "Everything bought is saved. Run the same command again to resume."
    )

    def interrupt(*_: object) -> None:
        raise ServerLost(str(stopped))

    def stop() -> None:
        gone.set()
        os.kill(os.getpid(), signal.SIGUSR1)

    signal.signal(signal.SIGUSR1, interrupt)
    with using(server.api_url), restarting(server, stop) as died:
        since, patience_s = datetime.now(UTC), 10.0
        try:
            yield
        except KeyboardInterrupt:
            patience_s = 0.5
            raise
        except Exception as error:
            if died.is_set() and not isinstance(error, ExpectedError):
                raise stopped from error
            raise
        finally:
            if gone.is_set():
                notice(str(stopped))
                # At an ordinary exit, Prefect spends seconds on each event that it cannot send.
                os._exit(stopped.exit_status)
            with suppress(Exception):
                wait_for_records(patience_s, since)


def require_server() -> None:
    if not configured_server():
        raise UserError(
            "Deployments live on a Prefect server, and PREFECT_API_URL is not set.\n"
            "Set it to your server's, or start one with: dynamictrf serve"
        )


def _configured_url() -> str | None:
    # A client needs no home, and a server of ours says what to do about it.
    warnings.filterwarnings("ignore", "Failed to create the Prefect home")
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


def configured_server() -> str | None:
    """The API address in the user's environment or Prefect profile, once it has answered."""
    if (url := _configured_url()) is None:
        return None
    from prefect.client.orchestration import get_client

    from dynamictrf.deployments.server import bypass_proxies

    bypass_proxies(url)
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise UserError(
                f"No Prefect server answers at PREFECT_API_URL = {url}.\n"
                "Start one with `dynamictrf serve`, or unset the variable to run without."
            )
    return url


@contextmanager
def using(api_url: str) -> Iterator[None]:
    from prefect.settings import temporary_settings

    with temporary_settings({"api.url": api_url}):
        yield


def wait_for_records(patience_s: float, since: datetime | None = None) -> None:
    """Task runs and logs reach the server in the background, and are written a little later."""
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import TaskRunFilter
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    deadline = time.monotonic() + patience_s
    for worker in (APILogWorker, EventsWorker):
        worker.drain_all(timeout=max(0.1, deadline - time.monotonic()))
    unfinished = TaskRunFilter.model_validate(
        {"start_time": {"after_": since}, "state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
    )
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            time.sleep(0.3)
            if not client.read_task_runs(task_run_filter=unfinished, limit=1):
                return
