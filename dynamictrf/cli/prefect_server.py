"""The Prefect server that a command talks to: the user's, or one started for the command.

Prefect's own temporary server drops task records at exit, and dies with the flow on Ctrl-C.
"""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime

from dynamictrf.console import notice
from dynamictrf.errors import ExpectedError, StoppedError, UserError


@contextmanager
def prefect_server() -> Iterator[None]:
    # Our notices and errors say it all in the terminal. The UI still gets Prefect's logs.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    try:
        with nullcontext() if configured_server() else _own_server():
            yield
    except KeyboardInterrupt:
        notice("Interrupted. Run the same command again to resume from what is saved.")
        raise


@contextmanager
def _own_server() -> Iterator[None]:
    from dynamictrf.deployments.server import local_server, restarting

    gone = threading.Event()
    logging.raiseExceptions = False  # Or Prefect prints each log that it could not deliver.

    def stop() -> None:
        """As Ctrl-C does, which saves the calls in flight."""
        gone.set()
        os.kill(os.getpid(), signal.SIGINT)

    with local_server(ui=False) as server, using(server.api_url), restarting(server, stop) as died:
        since, patience_s = datetime.now(UTC), 10.0
        stopped = StoppedError(
            f"This command's Prefect server died. Its logs are in {server.log.parent}.\n"
            "Everything bought is saved. Run the same command again to resume."
        )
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


def configured_server() -> str | None:
    """The API address in the user's environment or Prefect profile, once it has answered."""
    # A client needs no home, and a server of ours says what to do about it.
    warnings.filterwarnings("ignore", "Failed to create the Prefect home")
    from prefect.client.orchestration import get_client
    from prefect.settings import get_current_settings

    from dynamictrf.deployments.server import bypass_proxies

    if (url := get_current_settings().api.url) is None:
        return None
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
