"""Running work that may hang in a process that can be killed, over lines of JSON.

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
from weakref import WeakSet

_GRACE_S = 5


class ChildError(Exception):
    """The work failed. The message is a clause, for the caller to build a sentence on."""


class ChildTimeoutError(ChildError):
    """The work passed its time limit, and the child was killed."""


class ChildCrashError(ChildError):
    """The child ended without a reply."""


class Child:
    """A process that runs a module which calls `serve`. A fork of its parent cannot use it."""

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
        self.inherited = False  # whether this object was copied into a fork
        _children.add(self)

    def exchange(self, request: dict[str, object] | None, limit_s: float) -> Any:
        """Send a request and return its result. With None, wait for the child to be ready."""
        if self.inherited:
            raise ChildCrashError("it belongs to the process that this one was forked from")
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
        """Kill the child and its descendants, which could hold the reply's pipe open."""
        if self.inherited:
            return
        if os.name == "posix" and self._popen.returncode is None:
            with suppress(OSError):
                os.killpg(self._popen.pid, signal.SIGKILL)
        self._popen.kill()

    def close(self) -> None:
        """Kill it, wait for it and close its pipes."""
        if self.inherited:
            return
        self.kill()
        self._popen.wait()
        for pipe in filter(None, (self._lifeline, self._popen.stdin, self._popen.stdout)):
            with suppress(OSError):  # Closing flushes what a dead child never read.
                pipe.close()

    def disown(self) -> None:
        """Release the pipes after a fork, so that the child still ends with its real parent.

        Closing them would flush, and wait for locks that a thread of the parent may have held.
        """
        self.inherited = True
        with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
            for pipe in (self._lifeline, self._popen.stdin, self._popen.stdout):
                if pipe and not pipe.closed:
                    os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)


_children: WeakSet[Child] = WeakSet()


def _disown_children() -> None:
    for child in _children:
        child.disown()


if os.name == "posix":
    os.register_at_fork(after_in_child=_disown_children)


def serve(start: Callable[[], Callable[..., object]]) -> None:
    """Answer requests in the child. `start` returns the function that takes a request's fields."""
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
    """Have the kernel end this process when the parent's pipe closes.

    A thread could not do it, since none runs during a Graphviz layout.
    """
    if sys.platform == "linux":
        import fcntl

        signal.signal(signal.SIGIO, signal.SIG_DFL)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
