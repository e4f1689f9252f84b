"""The flags that stand for a question set's keys, in commands that have no experiment."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from dynamictrf.readers.graphs import ReadOptions
    from dynamictrf.readers.own_questions import OwnRows

Graph = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The graph of own questions that name none.")
]
Hops = Annotated[
    int | None, typer.Option(min=1, max=10, help="How far to show a large graph. Default: 2.")
]
MaxEdges = Annotated[
    int | None, typer.Option(min=2, max=5000, help="The most edges to show. Default: 80.")
]
Attributes = Annotated[
    list[str] | None,
    typer.Option(
        "--attribute", metavar="KEY", help="A node attribute to show; repeat for several."
    ),
]


def own_rows(
    file: Path,
    graph: Path | None,
    hops: int | None,
    max_edges: int | None,
    attributes: list[str] | None,
    options: "ReadOptions",
) -> "OwnRows":
    """Return the reader of a file's own questions, set up by a command's flags."""
    from dynamictrf.graph.neighbourhood import Extent
    from dynamictrf.readers.own_questions import OwnOptions, OwnRows

    return OwnRows(file, OwnOptions(graph, Extent.of(hops, max_edges, attributes), options))
