"""Pointing Prefect's client at a server: the one in the user's settings, or one of ours."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import TaskRunFilter
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectHTTPStatusError
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from dynamictrf.errors import UserError
from dynamictrf.server.launching import LOOPBACK, Server, bypass_proxies, local_server, secret_file


def configured_url() -> str | None:
    """Return the API address in the user's environment or Prefect profile, if there is one."""
    return get_current_settings().api.url


def using(server: Server) -> AbstractContextManager[object]:
    """Use a server that we started, for the length of the block."""
    return temporary_settings({"api.url": server.api_url, "api.auth_string": server.secret})


@contextmanager
def using_configured_server() -> Iterator[None]:
    """Use the server in the user's settings. If `serve` started it, its secret is filled in."""
    if (url := configured_url()) is None:
        raise UserError(
            "Deployments live on a Prefect server, and PREFECT_API_URL is not set.\n"
            "Set it to your server's, or start one with: dynamictrf serve"
        )
    bypass_proxies(url)
    address, secret = urlsplit(url), None
    if address.hostname in LOOPBACK and not get_current_settings().api.auth_string:
        with suppress(OSError, ValueError):
            secret = secret_file(address.port or 80).read_text().strip()
    with temporary_settings({"api.auth_string": secret}) if secret else nullcontext():
        yield


def require_an_answer() -> None:
    """Raise unless the server in use is up and accepts our credentials."""
    url = configured_url()
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise UserError(
                f"No Prefect server answers at PREFECT_API_URL = {url}.\n"
                "Start one with `dynamictrf serve`, or unset the variable to run without."
            )
        try:
            client.hello()
        except PrefectHTTPStatusError as error:
            if error.response.status_code == 401:
                raise UserError(
                    f"The Prefect server at {url} needs a secret, and ours is missing or wrong.\n"
                    "Set PREFECT_API_AUTH_STRING. `dynamictrf serve` prints its own as it starts."
                ) from None


@contextmanager
def using_any_server() -> Iterator[None]:
    """Use the server in the user's settings, or else start one for the length of the block.

    Prefect's own temporary server would ask for no secret, and drop task records at exit.
    """
    if configured_url():
        with using_configured_server():
            yield
    else:
        with local_server(ui=False) as server, using(server), delivering_records():
            yield


@contextmanager
def delivering_records() -> Iterator[None]:
    """Wait at the end of the block until the server has its records, but not long after Ctrl-C."""
    since, timeout_s = datetime.now(UTC), 10.0
    try:
        yield
    except KeyboardInterrupt:
        timeout_s = 0.5
        raise
    finally:
        with suppress(Exception):
            wait_for_records(timeout_s, since)


def wait_for_records(timeout_s: float, since: datetime | None = None) -> None:
    """Wait for the task runs and logs that Prefect sends to the server in the background."""
    deadline = time.monotonic() + timeout_s
    # Prefect has no other way to flush events, and its way to flush logs has no time limit.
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
