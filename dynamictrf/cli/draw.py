"""`dynamictrf draw`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynamictrf.cli.graph_flags import reads_graph

if TYPE_CHECKING:
    from dynamictrf.formats.graphs import ReadOptions


@reads_graph
def draw(
    graph: Annotated[Path, typer.Argument(help="An edge list, matrix, GraphML, GML, DOT, ...")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png, or .txt for a text.")],
    trf: Annotated[str, typer.Option(help="Such as neato or list; all gives a sheet.")] = "all",
    *,
    options: "ReadOptions",
) -> None:
    """Write a graph in one TRF, or a sheet of all eight."""
    from dynamictrf.asking.drawing import write_trf
    from dynamictrf.console import notice
    from dynamictrf.errors import UserError
    from dynamictrf.formats.graphs import read_graph

    read = read_graph(graph, options)
    if output.exists() and output.samefile(graph):
        raise UserError(f"-o {output} would overwrite the graph. Choose another name.")
    for note in (*read.notes, *write_trf(read, trf, output), f"Wrote {output}."):
        notice(note)
