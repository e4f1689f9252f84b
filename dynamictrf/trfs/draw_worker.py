"""The process that draws: a line of JSON in, a line of JSON out. See `drawing`."""

import base64
import faulthandler
import json
import os
import signal
import sys

_GRACE_S = 5


def main() -> None:
    _end_with_parent(int(sys.argv[1]))
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever Graphviz prints must not pass for a reply.

    def reply(**fields: str) -> None:
        print(json.dumps(fields), file=replies, flush=True)

    try:
        from dynamictrf.trfs.rendering import lay_out, to_png

        reply(result="ready")
        for line in sys.stdin:
            request = json.loads(line)
            # The parent keeps the time limit. This is for when it is gone and no signal came.
            faulthandler.dump_traceback_later(request["limit_s"] + _GRACE_S, exit=True)
            graph = lay_out(request["source"], request["engine"], straight=request["straight"])
            png = to_png(graph)
            graph.close()
            faulthandler.cancel_dump_traceback_later()
            reply(result=base64.b64encode(png).decode())
    except Exception as error:
        reply(error=f"{type(error).__name__}: {error}".rstrip(". "))


def _end_with_parent(lifeline: int) -> None:
    """Have the kernel end us when the pipe closes: during a layout no Python thread can run."""
    if sys.platform == "linux":
        import fcntl

        signal.signal(signal.SIGIO, signal.SIG_DFL)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


if __name__ == "__main__":
    main()
