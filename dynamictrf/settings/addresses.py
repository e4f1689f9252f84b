"""Server addresses: checking one, and telling whether two spellings name the same server."""

import posixpath
import re
import time
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

_THIS_MACHINE = {"localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}
_DEFAULT_PORTS = {"http": 80, "https": 443}
# Programs that run a model themselves, by the name of their process.
_MODEL_SERVERS = re.compile(
    r"ollama|llama[-_]?(?:server|file|box)|vllm|sglang|lm[- ]?studio|llmster|koboldcpp|mistralrs|"
    r"text-generation|local-?ai",
    re.IGNORECASE,
)
_OLLAMA_PORT = 11434


def checked_address(url: str) -> str:
    """Return an API's base URL without its closing slash, or raise `ValueError`."""
    parts = urlsplit(url)
    # Reading the port is what checks it.
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("It must look like http://127.0.0.1:8000/v1.")
    if re.search(r"[\s#]", url) or not url.isprintable():
        raise ValueError("It cannot hold a space, a control character or a '#'.")
    if "api-version=" in parts.query:
        raise ValueError("For Azure, write it as https://RESOURCE.openai.azure.com/openai/v1.")
    if route := re.search(r"/(?:chat/completions|v1/messages)(?=/*$)", parts.path):
        raise ValueError(f"Leave {route[0]} off its end.")
    if parts.username or parts.password or parts.query:
        raise ValueError("It is stored in clear, so it cannot hold a login or a query.")
    return url.rstrip("/")


def is_loopback(url: str) -> bool:
    """Tell whether requests to an address stay on this machine, and pass no proxy or tunnel."""
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    if host not in _THIS_MACHINE and not re.fullmatch(r"127(\.\d{1,3}){3}", host):
        return False
    if getproxies().keys() & {parts.scheme, "all"} and not proxy_bypass(parts.netloc):
        return False
    return _ends_here(parts.port or _DEFAULT_PORTS[parts.scheme], int(time.monotonic()))


@lru_cache(maxsize=16)
def _ends_here(port: int, _second: int) -> bool:
    """Tell whether whatever listens on a port is taken for a model. It looks once a second at most.

    Where the system does not name the listener, as for another user's socket or on macOS, a model
    server must have been started on that port.
    """
    import psutil

    listeners: set[int | None] = {None}
    with suppress(psutil.AccessDenied):
        sockets = psutil.net_connections("tcp")
        listeners = {s.pid for s in sockets if s.status == "LISTEN" and s.laddr[1:] == (port,)}
    try:
        if None in listeners:
            running = (p.info for p in psutil.process_iter(["name", "cmdline"]))
            return any(_serves_on(port, p["name"] or "", p["cmdline"] or []) for p in running)
        programs = map(psutil.Process, listeners)
        return all(_MODEL_SERVERS.match(p.name()) or _is_python(p.cmdline()) for p in programs)
    except psutil.Error:
        return False


def _serves_on(port: int, name: str, arguments: list[str]) -> bool:
    """Tell whether a process is a model server that was started on this port."""
    has_port = re.search(rf"--port[ =]{port}\b", " ".join(arguments))
    is_default = name == "ollama" and port == _OLLAMA_PORT
    return bool(_MODEL_SERVERS.match(name) and (has_port or is_default))


def _is_python(arguments: list[str]) -> bool:
    """Tell whether a command runs Python, as most other model servers do, and not LiteLLM."""
    program = posixpath.basename(arguments[0]).lower() if arguments else ""
    return program.startswith("python") and not any("litellm" in word for word in arguments[1:4])


@lru_cache(maxsize=256)
def canonical(url: str) -> str:
    """Return the one spelling by which an address is compared.

    The host's case, a default port, the name used for this machine, spare slashes and a closing
    API version make no difference. Text that is no URL, such as "local", comes back as it is.
    """
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").rstrip("."), parts.port
    except ValueError:
        return url
    if not host:
        return url
    host = "127.0.0.1" if host in _THIS_MACHINE else f"[{host}]" if ":" in host else host
    if port not in (None, _DEFAULT_PORTS.get(parts.scheme)):
        host += f":{port}"
    path = posixpath.normpath("/" + unquote(parts.path).lstrip("/"))
    return f"{parts.scheme}://{host}{re.sub(r'/(v1|v1beta1?|v1alpha)?$', '', path)}"
