"""The flags that stand for a question set's keys, in commands that have no experiment."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from dynamictrf.readers.graphs import ReadOptions
    from dynamictrf.readers.own_questions import OwnRows

Graph = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The graph of own questions that name none.")
]
Hops = Annotated[
    int | None, typer.Option(min=1, max=10, help="The most hops to show of a large graph.")
]
MaxEdges = Annotated[
    int | None, typer.Option(min=2, max=5000, help="The most edges to show. Default: 80.")
]
Selection = Annotated[
    Literal["learned", "neighbourhood"] | None,
    typer.Option("--select", help="How to choose the part of a large graph. Default: learned."),
]
ContextTokens = Annotated[
    int | None, typer.Option(min=50, help="The most tokens of graph to show. Default: 1500.")
]
Aliases = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A table of nodes and their other names.")
]
About = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A node to start from. Repeatable.")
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
    *,
    needs_a_node: bool = True,
) -> "OwnRows":
    """Return the reader of a file's own questions, set up by a command's flags."""
    from dynamictrf.graph.bounds import Bounds
    from dynamictrf.readers.own_questions import OwnOptions, OwnRows

    bounds = Bounds("neighbourhood").given(hops=hops, max_edges=max_edges, attributes=attributes)
    return OwnRows(file, OwnOptions(graph, bounds, options, needs_a_node=needs_a_node))
