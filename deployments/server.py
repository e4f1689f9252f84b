"""A Prefect server and workers on this machine, with telemetry off."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import urlsplit

from filelock import BaseFileLock, FileLock

from dynamictrf.console import notice
from dynamictrf.deployments.tether import tethered
from dynamictrf.errors import UserError

_PREFECT = (sys.executable, "-m", "prefect")
_QUIET = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
# A server that lives for one command only records that command's runs.
_RECORD_ONLY = {
    f"PREFECT_SERVER_SERVICES_{service}_ENABLED": "false"
    for service in ("SCHEDULER", "LATE_RUNS", "FOREMAN", "PAUSE_EXPIRATIONS", "TRIGGERS")
} | {
    "PREFECT_SERVER_UI_ENABLED": "false",
    # Saving a block registers its type, and a full server on this home registers the others.
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}
_START_S = 180
_RESTARTS = 3


@dataclass(frozen=True)
class Server:
    port: int
    process: subprocess.Popen[bytes]
    log: Path
    starting: BaseFileLock

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def api_url(self) -> str:
        return f"{self.address}/api"

    def settled(self) -> bool:
        """Whether its port is open, or never will be."""
        with socket.socket() as probe:
            return self.process.poll() is not None or not probe.connect_ex(("127.0.0.1", self.port))

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_S
        while not self._healthy():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise UserError(f"The Prefect server did not start. Its log is {self.log}.")
            time.sleep(0.03)
        self.starting.release()

    def _healthy(self) -> bool:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=2)
        try:
            connection.request("GET", "/api/health")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()


def prefect_home() -> Path:
    return Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()


@contextmanager
def local_server(port: int = 0, *, ui: bool, home: Path | None = None) -> Iterator[Server]:
    """Yield a server that answers. Port 0 takes any free one."""
    with launched_server(port, ui=ui, home=home) as server:
        server.wait_until_ready()
        yield server


@contextmanager
def launched_server(port: int = 0, *, ui: bool, home: Path | None = None) -> Iterator[Server]:
    """Yield it at once, while it is starting."""
    home = home or prefect_home()
    _require_writable(home)
    port = free_port(port)
    command = [*_PREFECT, "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    env = _QUIET | {"PREFECT_HOME": str(home), "PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    bypass_proxies(env["PREFECT_API_URL"])
    log = home / "dynamictrf" / ("server.log" if ui else "command-server.log")
    if not ui:
        script = Path(__file__).with_name("command_server.py")
        command, env = [sys.executable, "-P", str(script), str(port)], env | _RECORD_ONLY
    # Two servers that create one database at the same moment would trip over each other.
    starting = FileLock(home / "dynamictrf-start.lock")
    with starting, tethered(command, log, env) as process:
        yield Server(port, process, log, starting)


def _require_writable(home: Path) -> None:
    try:
        (home / "dynamictrf").mkdir(parents=True, exist_ok=True)
        for folder in (home, home / "dynamictrf"):
            TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(
            f"Prefect keeps its database in {home}, which cannot be written: {error.strerror}.\n"
            "Set PREFECT_HOME to a folder that can be, or PREFECT_API_URL to a running server."
        ) from None


def bypass_proxies(api_url: str) -> None:
    """Prefect's client sends even loopback requests to HTTP_PROXY. Our children inherit this.

    Only the server's port is exempt, so a model on this machine is reached as before.
    """
    url = urlsplit(api_url)
    if url.hostname not in ("127.0.0.1", "localhost"):
        return
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    address = url.netloc.rpartition("@")[2]
    if exempt != "*" and address not in exempt.split(","):
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"{exempt},{address}".lstrip(",")


class _Gone(BaseHTTPRequestHandler):
    """Prefect's client retries a closed port for a minute a request, and this answer never."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_error(410)

    do_GET = do_PATCH = do_POST

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def restarting(server: Server, give_up: Callable[[], None]) -> Iterator[threading.Event]:
    """Start a command's server again on its port if it dies. The event tells whether it has."""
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
                server = servers.enter_context(local_server(server.port, ui=False))
        if not done.is_set():
            with suppress(OSError):
                gone = ThreadingHTTPServer(("127.0.0.1", server.port), _Gone)
                threading.Thread(target=gone.serve_forever, daemon=True).start()
            give_up()

    watcher = threading.Thread(target=watch, args=[server], daemon=True)
    watcher.start()
    try:
        yield died
    finally:
        done.set()
        watcher.join(1)


def local_worker(
    pool: str, server: Server, env: dict[str, str] | None = None
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    command = [*_PREFECT, "worker", "start", "--pool", pool, "--type", "process"]
    command += ["--install-policy", "never"]
    env = _QUIET | {"PREFECT_API_URL": server.api_url} | (env or {})
    return tethered(command, server.log.with_name(f"{pool}.log"), env)


def free_port(port: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except (OSError, OverflowError):
            raise UserError(f"Port {port} is not free. Choose another with --port.") from None
        return int(probe.getsockname()[1])
