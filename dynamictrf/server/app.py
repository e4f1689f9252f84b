"""The server's process: Prefect's application, closed to other origins, with a sign-in page.

It runs as a script, with the port as its argument. Prefect itself checks the secret.
"""

import gc
import sys
from contextlib import suppress

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

# The secret follows the # of the address, a part that a browser sends to nobody. The page puts it
# where the UI's own login form would. If a release of Prefect looks elsewhere, that form appears.
_SIGN_IN_PAGE = """<!doctype html><title>Prefect</title><script>
if (location.hash) {
  localStorage.setItem("prefect-password", btoa(decodeURIComponent(location.hash.slice(1))));
}
location.replace("/v2/runs");
</script>"""


def guarded(app: ASGIApp, origins: list[str]) -> ASGIApp:
    """Wrap an application so that it refuses requests from web pages of any other origin."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        responder = app
        if scope["type"] != "lifespan":
            if any(origin not in origins for origin in Headers(scope=scope).getlist("origin")):
                refusal = PlainTextResponse("Requests from other origins are refused.", 403)
                responder = refusal if scope["type"] == "http" else WebSocketClose()
            elif scope["type"] == "http" and scope["path"] == "/sign-in":
                responder = HTMLResponse(_SIGN_IN_PAGE)
        await responder(scope, receive, send)

    return handle


def main(port: int) -> None:
    """Serve until ended. A command's server ends at once if Prefect's settings name another."""
    gc.set_threshold(200_000)  # Starting makes many objects, and hardly any garbage.
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    if settings.api.url and not settings.server.ui.enabled:
        return  # The command will use that server, which may have this very database.
    with suppress(OSError):
        (database := settings.home / "prefect.db").touch()
        database.chmod(0o600)  # It holds the Secret blocks, and the key that decrypts them.

    from prefect.server.api.server import create_app

    app = guarded(create_app(), settings.server.api.cors_allowed_origins.split(","))
    gc.freeze()
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", ws_ping_interval=None)


if __name__ == "__main__":
    main(int(sys.argv[1]))
