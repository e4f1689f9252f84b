"""The worker process that `drawing` starts. It turns DOT sources into PNGs."""

import base64
from collections.abc import Callable

from dynamictrf.child import serve


def _start() -> Callable[..., str]:
    from dynamictrf.trfs.pictures.rendering import lay_out, to_png

    def draw(source: str, engine: str, straight: bool, version: int) -> str:
        graph = lay_out(source, engine, straight=straight, version=version)
        png = to_png(graph, version)
        graph.close()
        return base64.b64encode(png).decode()

    return draw


if __name__ == "__main__":
    serve(_start)
