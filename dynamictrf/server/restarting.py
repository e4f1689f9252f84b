"""Starting a command's server again when it dies."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dynamictrf.console import notice
from dynamictrf.errors import UserError
from dynamictrf.server.launching import Server, local_server

_RESTARTS = 3


class _GoneHandler(BaseHTTPRequestHandler):
    """Answers 410 Gone, which Prefect's client accepts. It retries a closed port for a minute."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_error(410)

    do_GET = do_PATCH = do_POST

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def restarting(server: Server, give_up: Callable[[], None]) -> Iterator[threading.Event]:
    """Restart the server with the same port and secret if it dies, and at last call `give_up`.

    The event that this yields is set once the server has died.
    """
    died, done = threading.Event(), threading.Event()

    def watch(server: Server) -> None:
        with ExitStack() as servers, suppress(UserError, OSError):
            for left in range(_RESTARTS, -1, -1):
                while server.process.poll() is None:
                    if done.wait(0.2):
                        return
                died.set()
                with suppress(ProcessLookupError):  # What is left of it may hold the port.
                    os.killpg(server.process.pid, signal.SIGKILL)
                if done.is_set() or not left:
                    break
                notice("This command's Prefect server has died. Starting it again.")
                server.log.replace(server.log.with_suffix(".died.log"))
                successor = local_server(server.port, ui=False, secret=server.secret)
                server = servers.enter_context(successor)
        if not done.is_set():
            with suppress(OSError):
                gone = ThreadingHTTPServer(("127.0.0.1", server.port), _GoneHandler)
                threading.Thread(target=gone.serve_forever, daemon=True).start()
            give_up()

    watcher = threading.Thread(target=watch, args=[server], daemon=True)
    watcher.start()
    try:
        yield died
    finally:
        done.set()
        watcher.join(1)
