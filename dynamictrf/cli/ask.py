"""`ask` and `draw`: a graph of the user's own."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynamictrf.cli.arguments import Plugins, reads_graph

if TYPE_CHECKING:
    from dynamictrf.formats.graphs import ReadOptions


Text = str | None


@reads_graph
def ask(
    graph: Annotated[Path, typer.Argument(help="An edge list, matrix, GraphML, GML, DOT, ...")],
    question: Annotated[str, typer.Argument(help="In English.", show_default=False)] = "",
    experiment: Annotated[
        Path | None, typer.Option(metavar="EXP.toml", help="Names the model and its router.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the route and prompt.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    task: Annotated[Text, typer.Option(help="Such as shortest_path, or free.")] = None,
    source: Annotated[Text, typer.Option(help="The node to start from.")] = None,
    target: Annotated[Text, typer.Option(help="The node to end at, or to classify.")] = None,
    trf: Annotated[Text, typer.Option(help="Use this TRF instead of routing.")] = None,
    labels: Annotated[Text, typer.Option(help="The node attribute or file with classes.")] = None,
    plugin: Plugins = None,
    *,
    options: "ReadOptions",
) -> None:
    """Answer a question about your own graph, and check the answer where a solver can."""
    import json
    from dataclasses import asdict

    from dynamictrf.asking import api
    from dynamictrf.asking.answer import report
    from dynamictrf.console import notice

    flags = asdict(options)
    flags.update(task=task, source=source, target=target, trf=trf, labels=labels, plugin=plugin)
    answer = api.ask(graph, question, experiment, dry_run=dry_run, **flags)
    for note in answer.notes:
        notice(note)
    print(json.dumps(asdict(answer) | {"verified": answer.verified}) if as_json else report(answer))


@reads_graph
def draw(
    graph: Annotated[Path, typer.Argument(help="An edge list, matrix, GraphML, GML, DOT, ...")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png, or .txt for a text.")],
    trf: Annotated[str, typer.Option(help="Such as neato or list; all gives a sheet.")] = "all",
    plugin: Plugins = None,
    *,
    options: "ReadOptions",
) -> None:
    """Write a graph in one TRF, or a sheet of all eight."""
    from dynamictrf.asking.drawing import write_trf
    from dynamictrf.console import notice
    from dynamictrf.errors import UserError
    from dynamictrf.formats.graphs import read_graph
    from dynamictrf.plugins.tables import Tables

    texts, read = Tables.from_flags(plugin).texts, read_graph(graph, options)
    if output.exists() and output.samefile(graph):
        raise UserError(f"-o {output} would overwrite the graph. Choose another name.")
    for note in (*read.notes, *write_trf(read, trf, output, texts), f"Wrote {output}."):
        notice(note)
