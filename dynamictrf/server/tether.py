"""Running a command that cannot outlive us, even if we are killed.

A small watcher leads the command's process group. Its stdin is a pipe from us, and when that
closes, for whatever reason, it ends the group. Run as a script, this file is the watcher.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_GRACE_S = 10


@contextmanager
def tethered(
    command: Sequence[str], log: Path, env: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command for the length of the block, with its output in `log`.

    It has its own session, so Ctrl-C reaches only us, and we choose when it ends.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        watcher = subprocess.Popen(
            [sys.executable, "-I", __file__, *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, **env},
            start_new_session=True,
        )
    try:
        yield watcher
    except KeyboardInterrupt:
        _end(watcher, wait_s=0)
        raise
    finally:
        _end(watcher, wait_s=_GRACE_S + 1)


def _end(watcher: subprocess.Popen[bytes], wait_s: float) -> None:
    """Have the watcher end the command, and wait up to `wait_s` for that."""
    if watcher.stdin and not watcher.stdin.closed:
        watcher.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            watcher.wait(wait_s)


def _watch(command: Sequence[str]) -> None:
    """Run the command, and end our process group when it exits or our stdin closes."""
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def end_when_abandoned() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.killpg(0, signal.SIGTERM)
        threading.Event().wait(_GRACE_S)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=end_when_abandoned, daemon=True).start()
    child.wait()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _watch(sys.argv[1:])
