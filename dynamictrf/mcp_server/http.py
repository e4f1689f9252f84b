"""Serving over HTTP: MCP at /mcp, and plain JSON at /context."""

import socket
from functools import partial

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
# Threads gain no speed. The second keeps one slow question from holding up all others.
_THREADS = 2


class ContextRequest(BaseModel):
    """The body of `POST /context`."""

    model_config = ConfigDict(extra="forbid")

    question: QuestionText
    max_tokens: Budget = None
    about: list[str] | None = Field(None, max_length=100)


def serve(served: Served, access: Access, port: int, workers: int) -> None:
    """Serve until interrupted. With port 0, the system chooses one."""
    with _listening(access, port) as listener:
        port = listener.getsockname()[1]
        service = Service(served)  # This reports a fault once, and saves the index for workers.
        one = partial(http_app, service, access, port)
        config = uvicorn.Config(
            one if workers == 1 else partial(_worker_app, served, access, port),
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
            Multiprocess(config, [listener]).run()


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
            found = await to_thread.run_sync(
                service.context, asked.question, asked.max_tokens, asked.about, limiter=threads
            )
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


def _worker_app(served: Served, access: Access, port: int) -> ASGIApp:
    return http_app(Service(served), access, port)


def _listening(access: Access, port: int) -> socket.socket:
    family = socket.AF_INET6 if access.address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(access.address), port), family=family, backlog=2048)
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
