"""The Prefect server that a command talks to: the user's, or one started for the command.

Prefect is imported inside these functions, since that takes a second which `--help` can spare.
"""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from dynamictrf.console import notice
from dynamictrf.errors import ExpectedError, StoppedError, UserError

if TYPE_CHECKING:
    from dynamictrf.server.launching import Server


@contextmanager
def prefect_server() -> Iterator[None]:
    """Use the server in the user's settings, or else start one for the length of the block."""
    with launching_server() as connect:
        connect()
        yield


@contextmanager
def launching_server() -> Iterator[Callable[[], None]]:
    """Launch the command's server, and yield a function that waits for it and connects to it.

    Whatever the block does before that call, such as importing the flows, overlaps with the
    server's start. If Prefect's settings turn out to name a server, ours ends by itself.
    """
    from dynamictrf.server.launching import launched_server

    # Our notices and errors say it all in the terminal. The UI still gets Prefect's logs.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    # A client needs no home, and a server of ours says what to do about it.
    warnings.filterwarnings("ignore", "Failed to create the Prefect home")
    stack, launched = ExitStack(), None

    def connect() -> None:
        from dynamictrf.server.connecting import configured_url

        if configured_url():
            stack.close()
            stack.enter_context(configured_server())
        else:
            server = launched or stack.enter_context(launched_server(ui=False))
            server.wait_until_ready()
            stack.enter_context(_supervised(server))

    try:
        with stack:
            if not os.environ.get("PREFECT_API_URL"):
                with suppress(UserError):  # `connect` raises it again if the server is needed.
                    launched = stack.enter_context(launched_server(ui=False))
            yield connect
    except KeyboardInterrupt:
        notice("Interrupted. Run the same command again to resume from what is saved.")
        raise


@contextmanager
def configured_server() -> Iterator[None]:
    """Use the server in the user's settings. Raise if there is none, or it does not answer."""
    from dynamictrf.server.connecting import require_an_answer, using_configured_server

    with using_configured_server():
        require_an_answer()
        yield


@contextmanager
def _supervised(server: "Server") -> Iterator[None]:
    """Use the command's own server. If it dies for good, save the work and end the command."""
    from dynamictrf.flows.runs import ServerLost
    from dynamictrf.server.connecting import delivering_records, using
    from dynamictrf.server.restarting import restarting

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
    with using(server), restarting(server, stop) as died, delivering_records():
        try:
            yield
        except Exception as error:
            if died.is_set() and not isinstance(error, ExpectedError):
                raise stopped from error
            raise
        finally:
            if gone.is_set():
                notice(str(stopped))
                # At an ordinary exit, Prefect spends seconds on each event that it cannot send.
                os._exit(stopped.exit_status)
