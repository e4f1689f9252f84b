"""Telling whether the program behind a loopback port is a model, or may pass prompts on."""

import re
import socket
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import psutil

# Programs that run a model themselves, by the name of their process, script or module.
_MODEL_SERVERS = re.compile(
    r"ollama|llama[-_]?(?:server|file|box|cpp)|vllm|sglang|lm[- ]?studio|llmster|koboldcpp|"
    r"mistralrs|text-generation|local-?ai|transformers|lmdeploy|aphrodite",
    re.IGNORECASE,
)
# A program that is named for passing requests on, as `ollama-proxy` or LiteLLM's checkout is.
_FORWARDER = re.compile(r"litellm|proxy|gateway|tunnel|(?<!text-generation-)router", re.IGNORECASE)
_IMPORTED = re.compile(r"\b(?:from|import) +([\w.]+)")
_OLLAMA_PORT = 11434
_CONNECT_S = 1.0
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


@lru_cache(maxsize=16)
def ends_here(port: int, _second: int) -> bool:
    """Tell whether a model server or the user's own code listens on a port. It looks once a second.

    Where the system does not name the listener, as for another user's socket or on macOS, a model
    server must have been started on that port. A port with no listener is a server that is not up
    yet, unless it takes connections: then the system forwards it, as to a container.
    """
    listeners: set[int | None] = {None}
    with suppress(psutil.AccessDenied):
        sockets = psutil.net_connections("tcp")
        listeners = {s.pid for s in sockets if s.status == "LISTEN" and s.laddr[1:] == (port,)}
    if not listeners:
        with suppress(OSError), socket.create_connection(("localhost", port), _CONNECT_S):
            return False
    try:
        if None in listeners:
            running = (p.info for p in psutil.process_iter(["name", "cmdline"]))
            return any(_serves_on(port, p["name"] or "", p["cmdline"] or []) for p in running)
        programs = map(psutil.Process, listeners)
        return all(_is_model_server(p.name()) or _is_trusted_python(p) for p in programs)
    except psutil.Error:
        return False


def _is_model_server(name: str) -> bool:
    return bool(_MODEL_SERVERS.match(name)) and not _FORWARDER.search(name)


def _serves_on(port: int, name: str, arguments: list[str]) -> bool:
    """Tell whether a process is a model server that was started on this port."""
    has_port = re.search(rf"--port[ =]{port}\b", " ".join(arguments))
    is_default = name == "ollama" and port == _OLLAMA_PORT
    return _is_model_server(name) and bool(has_port or is_default)


def _is_trusted_python(process: psutil.Process) -> bool:
    """Tell whether a process is Python, running a model server or the user's own code.

    Any other installed program may be a gateway. The asking program and those that started it
    count as the user's own.
    """
    command, this = process.cmdline() or [""], psutil.Process()
    if not Path(command[0]).name.lower().startswith("python"):
        return False
    if any(command == own.cmdline() for own in (this, *this.parents())):
        return True
    if "--multiprocessing-fork" in command:
        return (parent := process.parent()) is not None and _is_trusted_python(parent)
    words = [part for word in command for part in re.split("(?<=^-m)(?=.)", word)]  # as in -mapp
    at = next((n for n, word in enumerate(words) if n and not word.startswith("-")), None)
    if at is None:
        return True
    if words[at - 1] == "-c":
        return not any(map(_FORWARDER.search, _IMPORTED.findall(words[at])))
    if _is_model_server(name := Path(words[at]).name):
        return True
    if _FORWARDER.search(name):
        return False
    if words[at - 1] == "-m":
        module = Path(process.cwd(), *words[at].split("."))
        return module.with_suffix(".py").is_file() or (module / "__main__.py").is_file()
    script = Path(process.cwd(), words[at])
    return script.suffix == ".py" and _PACKAGE_FOLDERS.isdisjoint(script.parts)
