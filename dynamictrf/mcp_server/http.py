"""Serving over HTTP: MCP at /mcp, and plain JSON at /context."""

import gc
import signal
import socket
import sys
from functools import partial
from typing import Any

import orjson
import uvicorn
from anyio import CapacityLimiter, to_thread
from mcp.server.transport_security import TransportSecuritySettings
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from dynamictrf.console import notice
from dynamictrf.errors import ExpectedError, UserError
from dynamictrf.mcp_server.access import Access, Guard, error
from dynamictrf.mcp_server.service import Served, Service
from dynamictrf.mcp_server.tools import Budget, QuestionText, mcp_server

MOST_BYTES = 100_000  # in a request's body
_SHORT_BYTES = 500  # The time to link a question grows with its length.
# While one thread reads an edited graph, the other answers from the version before.
_THREADS = 2
_SHARES_PORTS = sys.platform == "linux"  # Other systems give every connection to one socket.


class ContextRequest(BaseModel):
    """The body of `POST /context`."""

    model_config = ConfigDict(extra="forbid")

    question: QuestionText
    max_tokens: Budget = None
    about: list[str] | None = Field(None, max_length=100)


def serve(served: Served, access: Access, port: int, workers: int) -> None:
    """Serve until interrupted. With port 0, the system chooses one."""
    with _listening(access, port, shared=False) as unused:  # A shared port would hide a clash.
        port = unused.getsockname()[1]
    with _listening(access, port, shared=_SHARES_PORTS and workers > 1) as listener:
        service = Service(served)  # This reports a fault once, and saves the index for workers.
        config = uvicorn.Config(
            partial(_worker_app, service if workers == 1 else served, access, port),
            factory=True,
            workers=workers,
            ws="none",
            proxy_headers=False,
            access_log=False,
            log_level="warning",
            timeout_graceful_shutdown=5,
            # With the default of 5 s, a busy machine restarts its workers before they can load.
            timeout_worker_healthcheck=120,
        )
        url = f"http://{access.url_host}:{port}"
        notice(f"Serving {served.graph} at {url}/mcp and {url}/context. Stop it with Ctrl-C.")
        if workers == 1:
            uvicorn.Server(config).run([listener])
        else:
            own: list[Any] = [_OwnListener(access, port)] if _SHARES_PORTS else []
            _Workers(config, [listener, *own]).run()


def http_app(service: Service, access: Access, port: int) -> ASGIApp:
    """Return the app with both routes. It keeps no sessions, so any worker can take a request."""
    server, threads = mcp_server(service), CapacityLimiter(_THREADS)

    async def post_context(request: Request) -> Response:
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MOST_BYTES:
                    return error(413, f"The request is over the limit of {MOST_BYTES:,} bytes.")
            asked = ContextRequest.model_validate_json(body)
            arguments = asked.question, asked.max_tokens, asked.about
            # Only a long request, or one that may take long, is worth the cost of a thread.
            if len(body) > _SHORT_BYTES or not (found := service.context_at_once(*arguments)):
                found = await to_thread.run_sync(service.context, *arguments, limiter=threads)
        except ValidationError as invalid:
            return error(400, _cause(invalid))
        except (ExpectedError, ClientDisconnect) as fault:
            return error(400, str(fault))
        return Response(orjson.dumps(found), media_type="application/json")

    server.custom_route("/context", ["POST"])(post_context)
    app = server.streamable_http_app(
        json_response=True,
        stateless_http=True,
        max_request_body_size=MOST_BYTES,
        # The guard makes these checks for every route. The SDK's own would cover only /mcp.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    return Guard(app, access, port)


def _worker_app(served: Served | Service, access: Access, port: int) -> ASGIApp:
    """Return the app for a process that does nothing but serve it."""
    app = http_app(served if isinstance(served, Service) else Service(served), access, port)
    gc.set_threshold(20_000)  # A context makes many objects, and frees nearly all by itself.
    return app


class _Workers(Multiprocess):
    """Supervises the workers, and then passes on the signal that stopped them, as `Server` does."""

    _stopped_by: signal.Signals | None = None

    def handle_int(self) -> None:
        self._stopped_by = signal.SIGINT
        super().handle_int()

    def handle_term(self) -> None:
        self._stopped_by = signal.SIGTERM
        super().handle_term()

    def run(self) -> None:
        super().run()
        if self._stopped_by is None:
            raise ExpectedError("A worker could not start. Its error is printed above.")
        if self._stopped_by == signal.SIGINT:
            raise KeyboardInterrupt
        signal.signal(self._stopped_by, signal.SIG_DFL)
        signal.raise_signal(self._stopped_by)


class _OwnListener:
    """Becomes a new listening socket in each worker that it is sent to.

    Linux spreads connections evenly over a port's sockets. From one socket, the worker that wakes
    first takes a client's whole pool of connections, and the others stay idle.
    """

    def __init__(self, access: Access, port: int) -> None:
        self._listen = partial(_listening, access, port, shared=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._listen, ()


def _listening(access: Access, port: int, *, shared: bool) -> socket.socket:
    family = socket.AF_INET6 if access.address.version == 6 else socket.AF_INET
    address = str(access.address), port
    try:
        listener = socket.create_server(address, family=family, backlog=2048, reuse_port=shared)
    except OSError as fault:
        raise UserError(
            f"Cannot listen on {access.url_host}:{port}: {fault.strerror}. Choose another port."
        ) from None
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _cause(invalid: ValidationError) -> str:
    first = invalid.errors()[0]
    place = f"`{str(first['loc'][0])[:80]}`" if first["loc"] else "The body"
    return f'{place}: {first["msg"]}. Send JSON such as {{"question": "...", "max_tokens": 500}}.'
