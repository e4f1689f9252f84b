"""Arguments and flags that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from dynamictrf.engine.workspace import Workspace


ExperimentFile = Annotated[Path, typer.Argument(metavar="EXP.toml", help="The experiment file.")]
Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", metavar="FILE|MODULE", help="A plug-in to load. Repeatable."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# One entry for each field of ReadOptions: its type, its flag, its value's name and its help.
_FLAGS = {
    "directed": (bool, "--directed/--undirected", None, "Whether edges are one-way."),
    "columns": (str, "--columns", "FROM,TO", "The columns of an edge's ends: names or positions."),
    "weight": (str, "--weight", "NAME|none", "The column or attribute with the weights."),
    "parallel": (str, "--parallel", "min|max|sum", "How to merge the weights of parallel edges."),
    "header": (bool, "--header/--no-header", None, "Whether the first row is a header."),
    "decimal": (str, "--decimal", "point|comma", "The decimal mark."),
    "zero": (str, "--zero", "edge|none", "What a 0 in a matrix means."),
    "sheet": (str, "--sheet", "NAME", "The sheet of a workbook."),
    "format": (str, "--format", "NAME", "Such as edges, triples, matrix, graphml, dot or ttl."),
    "relation": (str, "--relation", "NAME|none", "The column or attribute with the edges' labels."),
    "reverse": (bool, "--reverse", None, "Turn every arrow round."),
    "node_file": (str, "--node-file", "FILE", "A table of the nodes' names and attributes."),
}


def open_workspace(file: Path) -> "Workspace":
    """Open an experiment on its store, even if a plug-in that it used is gone."""
    from dynamictrf.engine.workspace import Workspace
    from dynamictrf.settings.experiment import read_experiment

    return Workspace(read_experiment(file, stored=True))


def reads_graph(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `options: "ReadOptions"` parameter with a flag for each field."""

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        from dynamictrf.readers.graphs import ReadOptions

        options = ReadOptions(**{name: arguments.pop(name) for name in _FLAGS})
        command(options=options, **arguments)

    parameters = [p for p in signature(command).parameters.values() if p.name != "options"]
    for name, (kind, flag, value, text) in _FLAGS.items():
        option = typer.Option(flag, metavar=value, help=text, show_default=False)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        parameters.append(
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    with_flags.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_flags
