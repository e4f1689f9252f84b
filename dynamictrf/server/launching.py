"""Starting a Prefect server and its workers on this machine. Every server needs a secret.

This module does not import Prefect, so a server can start while the caller does that.
"""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import quote, urlsplit

from filelock import BaseFileLock, FileLock

from dynamictrf.errors import UserError
from dynamictrf.server.tether import tethered
from dynamictrf.telemetry import TELEMETRY_OFF

LOOPBACK = ("127.0.0.1", "localhost")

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


@dataclass(frozen=True)
class Server:
    """A server that has been launched. It may not answer yet."""

    port: int
    secret: str = field(repr=False)
    process: subprocess.Popen[bytes]
    log: Path
    start_lock: BaseFileLock

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def api_url(self) -> str:
        return f"{self.address}/api"

    @property
    def sign_in_url(self) -> str:
        """The address that opens the UI with the secret filled in."""
        return f"{self.address}/sign-in#{quote(self.secret, safe=':')}"

    @property
    def client_variables(self) -> dict[str, str]:
        """The environment variables with which Prefect's clients reach this server."""
        return {"PREFECT_API_URL": self.api_url, "PREFECT_API_AUTH_STRING": self.secret}

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_S
        while not self._healthy():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise UserError(f"The Prefect server did not start. Its log is {self.log}.")
            time.sleep(0.03)
        self.start_lock.release()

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


def secret_file(port: int, home: Path | None = None) -> Path:
    """Return where `serve` keeps the secret for a port, so that it outlasts a restart."""
    return (home or prefect_home()) / "dynamictrf" / f"server-{port}.secret"


@contextmanager
def local_server(
    port: int = 0, *, ui: bool, home: Path | None = None, secret: str | None = None
) -> Iterator[Server]:
    """Start a server, and yield it once it answers. Port 0 takes any free one."""
    with launched_server(port, ui=ui, home=home, secret=secret) as server:
        server.wait_until_ready()
        yield server


@contextmanager
def launched_server(
    port: int = 0, *, ui: bool, home: Path | None = None, secret: str | None = None
) -> Iterator[Server]:
    """Start a server, and yield it at once. Without `ui`, it is for the runs of one command."""
    home = home or prefect_home()
    _require_writable(home)
    port = free_port(port)
    api_url = f"http://127.0.0.1:{port}/api"
    bypass_proxies(api_url)
    command = [sys.executable, "-P", str(Path(__file__).with_name("app.py")), str(port)]
    log = home / "dynamictrf" / ("server.log" if ui else "command-server.log")
    # Two servers that create one database at the same moment would trip over each other.
    with (start_lock := FileLock(home / "dynamictrf-start.lock")):
        secret = secret or (_kept_secret(secret_file(port, home)) if ui else _new_secret())
        env = TELEMETRY_OFF | {
            "PREFECT_HOME": str(home),
            "PREFECT_SERVER_API_AUTH_STRING": secret,
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": ",".join(f"http://{h}:{port}" for h in LOOPBACK),
        }
        with_ui = {"PREFECT_SERVER_UI_ENABLED": "true", "PREFECT_API_URL": api_url}
        with tethered(command, log, env | (with_ui if ui else _RECORD_ONLY)) as process:
            yield Server(port, secret, process, log, start_lock)


def _new_secret() -> str:
    """Make a secret in the form USER:PASSWORD, which Prefect's basic authentication takes."""
    return f"dynamictrf:{secrets.token_urlsafe(24)}"


def _kept_secret(file: Path) -> str:
    """Read the secret from a file that only this user can read, or make one and write it there."""
    file.touch(0o600)
    if not (secret := file.read_text().strip()):
        file.write_text(secret := _new_secret())
    return secret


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
    """Add a loopback server to NO_PROXY, for this process and for those that it starts.

    Prefect's client would send even loopback requests to HTTP_PROXY. Only the server's port is
    exempt, so a model on this machine is reached as before.
    """
    url = urlsplit(api_url)
    if url.hostname not in LOOPBACK:
        return
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    address = url.netloc.rpartition("@")[2]
    if exempt != "*" and address not in exempt.split(","):
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"{exempt},{address}".lstrip(",")


def local_worker(
    pool: str, server: Server, env: dict[str, str] | None = None
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    """Run a process worker for one of the server's pools, for the length of the block."""
    command = [sys.executable, "-m", "prefect", "worker", "start", "--pool", pool]
    command += ["--type", "process", "--install-policy", "never"]
    env = TELEMETRY_OFF | server.client_variables | (env or {})
    return tethered(command, server.log.with_name(f"{pool}.log"), env)


def free_port(port: int = 0) -> int:
    """Return `port` if it is free, or any free port for 0."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except (OSError, OverflowError):
            raise UserError(f"Port {port} is not free. Choose another with --port.") from None
        return int(probe.getsockname()[1])
