"""Work that may hang, in a process that can be ended: a line of JSON in, a line of JSON out.

These are plain subprocesses. Unlike multiprocessing's, they can start from a threaded or daemonic
parent, and from a script with no `__main__` guard.
"""

import faulthandler
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

_GRACE_S = 5


class ChildError(Exception):
    """The work failed. The message is a clause, for the caller to build a sentence on."""


class ChildTimeoutError(ChildError):
    pass


class ChildCrashError(ChildError):
    pass


class Child:
    """A running module that calls `serve`."""

    def __init__(self, module: str, variables: Mapping[str, str], *, quiet: bool) -> None:
        path = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        # Nothing is ever written to this pipe. The child ends when our end closes.
        lifeline, ours = os.pipe()
        self._lifeline = open(ours, "wb")  # noqa: SIM115, PTH123
        try:
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(lifeline)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL if quiet else None,
                env={**os.environ, **path, **variables},
                pass_fds=(lifeline,) if os.name == "posix" else (),
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )
        finally:
            os.close(lifeline)

    def exchange(self, request: dict[str, object] | None, limit_s: float) -> Any:
        """Send a request, or with None just wait for the child to say that it is ready."""
        assert self._popen.stdin and self._popen.stdout
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self.kill()

        timer = threading.Timer(limit_s, give_up)
        timer.start()
        try:
            if request is not None:
                with suppress(OSError):  # A dead child shows below, as a missing reply.
                    self._popen.stdin.write(json.dumps([request, limit_s]).encode() + b"\n")
                    self._popen.stdin.flush()
            line = self._popen.stdout.readline()
        finally:
            timer.cancel()
        if not line.endswith(b"\n"):
            if late.is_set():
                raise ChildTimeoutError(f"it took over {limit_s:g} s")
            raise ChildCrashError("it crashed")
        reply = json.loads(line)
        if "error" in reply:
            raise ChildError(reply["error"])
        return reply["result"]

    def kill(self) -> None:
        """With whatever it has started: a forked helper would hold the reply's pipe open."""
        if os.name == "posix" and self._popen.returncode is None:
            with suppress(OSError):
                os.killpg(self._popen.pid, signal.SIGKILL)
        self._popen.kill()

    def close(self) -> None:
        self.kill()
        self._popen.wait()
        for pipe in filter(None, (self._lifeline, self._popen.stdin, self._popen.stdout)):
            with suppress(OSError):  # Closing flushes what a dead child never read.
                pipe.close()


def serve(start: Callable[[], Callable[..., object]]) -> None:
    """In the child. `start` gives the function that takes each request's fields."""
    _end_with_parent(int(sys.argv[1]))
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever the work prints must not pass for a reply,
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # and it must not read a request.

    def reply(**fields: object) -> None:
        print(json.dumps(fields), file=replies, flush=True)

    try:
        work = start()
        reply(result=None)
        for line in requests:
            request, limit_s = json.loads(line)
            # The parent keeps the time limit. This is for when it is gone and no signal came.
            faulthandler.dump_traceback_later(limit_s + _GRACE_S, exit=True)
            result = work(**request)
            faulthandler.cancel_dump_traceback_later()
            reply(result=result)
    except ChildError as error:
        reply(error=str(error))
    except Exception as error:
        reply(error=f"{type(error).__name__}: {error}".rstrip(". "))


def _end_with_parent(lifeline: int) -> None:
    """Have the kernel end us when the pipe closes: during a layout no Python thread can run."""
    if sys.platform == "linux":
        import fcntl

        signal.signal(signal.SIGIO, signal.SIG_DFL)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
