"""`dynamictrf ask`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynamictrf.cli.graph_flags import reads_graph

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
    *,
    options: "ReadOptions",
) -> None:
    """Answer a question about your own graph, and check the answer where a solver can."""
    import json
    from dataclasses import asdict

    from dynamictrf.asking import api
    from dynamictrf.asking.printing import report
    from dynamictrf.console import notice

    flags = asdict(options)
    flags.update(task=task, source=source, target=target, trf=trf, labels=labels)
    answer = api.ask(graph, question, experiment, dry_run=dry_run, **flags)
    for note in answer.notes:
        notice(note)
    print(json.dumps(asdict(answer) | {"verified": answer.verified}) if as_json else report(answer))
