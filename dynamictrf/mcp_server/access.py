"""Who may use the HTTP server: programs on this machine, or whoever has the token."""

import ipaddress
import os
from dataclasses import dataclass, field
from hmac import compare_digest
from typing import Self

from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from dynamictrf.errors import UserError

TOKEN_VARIABLE = "DYNAMICTRF_TOKEN"
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Access:
    """The address to listen on, and the token that requests must bear, if any."""

    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    token: str | None = field(repr=False)

    @classmethod
    def of(cls, host: str) -> Self:
        """Take the token from the environment. Refuse an address beyond loopback without one."""
        try:
            address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
        except ValueError:
            raise UserError(f"--host is {host!r}. Give an IP address, such as 0.0.0.0.") from None
        token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
        advice = f"Set {TOKEN_VARIABLE} to a secret, such as the output of: openssl rand -hex 24"
        if token is None and not address.is_loopback:
            raise UserError(f"On {host}, other machines could read the graph. {advice}")
        if token and len(token) < SHORTEST_TOKEN:
            raise UserError(f"The token has under {SHORTEST_TOKEN} characters. {advice}")
        return cls(address, token)

    @property
    def url_host(self) -> str:
        return f"[{self.address}]" if self.address.version == 6 else str(self.address)


class Guard:
    """Wraps an app, and refuses requests from web pages and requests without the token.

    With no token, the Host header must name this machine, which stops DNS rebinding.
    """

    def __init__(self, app: ASGIApp, access: Access, port: int) -> None:
        self._app, self._token = app, access.token and os.fsencode(access.token)
        hosts = [access.url_host, "127.0.0.1", "localhost", "[::1]"]
        settings = TransportSecuritySettings(
            allowed_hosts=[*hosts, *(f"{host}:*" for host in hosts)],
            allowed_origins=[f"http://{host}:{port}" for host in hosts],
            validate_host=access.token is None,
        )
        self._security = TransportSecurityMiddleware(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        if refused := await self._security.validate_request(request):
            cause = bytes(refused.body).decode()
            return error(refused.status_code, f"{cause}. Other origins and hosts are refused.")
        if self._token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            right = compare_digest(given.strip().encode("latin-1"), self._token)
            if not (right and scheme.lower() == "bearer"):
                missing = error(401, "Send the server's token as `Authorization: Bearer TOKEN`.")
                missing.headers["WWW-Authenticate"] = "Bearer"
                return missing
        return None


def error(status: int, message: str) -> Response:
    """Return the response to a request that is refused."""
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status)
