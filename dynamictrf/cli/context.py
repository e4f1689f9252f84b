"""The commands `context` and `mcp`, which give a graph's facts to a prompt of the user's own."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dynamictrf.cli.arguments import AsJson, reads_graph
from dynamictrf.cli.own_flags import About, Aliases, Attributes, Hops, MaxEdges, Selection

if TYPE_CHECKING:
    from dynamictrf.asking.contexts import Contexts
    from dynamictrf.readers.graphs import ReadOptions

GraphFile = Annotated[Path, typer.Argument(help="A graph's file or folder.")]
ExperimentFlag = Annotated[
    Path | None,
    typer.Option(metavar="EXP.toml", help="Use the selector and the TRF that it has learned."),
]
MaxTokens = Annotated[
    int | None, typer.Option(help="The budget. Default: the experiment's context_tokens.")
]
Trf = Annotated[str | None, typer.Option(help="Use this text TRF instead of routing.")]


@reads_graph
def context(
    graph: GraphFile,
    question: Annotated[str, typer.Argument(help="In plain words.", show_default=False)] = "",
    experiment: ExperimentFlag = None,
    max_tokens: MaxTokens = None,
    questions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Many questions: prints a JSON line each.")
    ] = None,
    as_json: AsJson = False,
    about: About = None,
    trf: Trf = None,
    select: Selection = None,
    hops: Hops = None,
    max_edges: MaxEdges = None,
    aliases: Aliases = None,
    attribute: Attributes = None,
    *,
    options: "ReadOptions",
) -> None:
    """Print the part of a graph that a question needs, within a budget. No model is called."""
    import json

    from dynamictrf.asking.contexts import Contexts, check_budget, opened_experiment
    from dynamictrf.console import notice, printable
    from dynamictrf.errors import UserError

    if questions and question:
        raise UserError("There is both a question and --questions. Leave one out.")
    check_budget(max_tokens)
    flags = vars(options) | {"trf": trf, "select": select, "hops": hops, "max_edges": max_edges}
    flags |= {"aliases": aliases, "attribute": attribute, "about": about}
    contexts = Contexts(opened_experiment(experiment), flags)
    if questions:
        raise typer.Exit(2 if _print_many(contexts, graph, questions, max_tokens) else 0)
    found = contexts.of(graph, question, max_tokens)
    for note in found.notes:
        notice(note)
    print(json.dumps(vars(found)) if as_json else printable(found.text))


def _print_many(contexts: "Contexts", path: Path, file: Path, max_tokens: int | None) -> int:
    """Print a JSON line for each question, with its context or its `error`. Count the errors."""
    import json

    from dynamictrf.console import notice
    from dynamictrf.errors import UserError
    from dynamictrf.readers.question_lists import read_question_list

    errors, rows, graph = [], read_question_list(file), contexts.open(path)
    for place, row in rows:
        asked = None if isinstance(row, UserError) else row.get("question")
        line: dict[str, Any] = {"question": asked if isinstance(asked, str) else ""}
        try:
            if isinstance(row, UserError):
                raise row
            line |= vars(contexts.of_row(graph, row, file.parent, max_tokens))
        except UserError as error:
            line["error"] = str(error) if error is row else f"{place}: {error}"
            errors.append(line["error"])
        print(json.dumps(line))
    if errors:
        notice(f"{len(errors):,} of {len(rows):,} questions have no context. {errors[0]}")
    return len(errors)


@reads_graph
def mcp(
    graph: GraphFile,
    experiment: ExperimentFlag = None,
    http: Annotated[
        int | None,
        typer.Option(metavar="PORT", min=0, max=65535, help="Serve over HTTP, and not on stdio."),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(help="Default: 127.0.0.1. Beyond loopback, set DYNAMICTRF_TOKEN."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=64, help="Processes for HTTP. Default: 1.")
    ] = None,
    max_tokens: MaxTokens = None,
    trf: Trf = None,
    select: Selection = None,
    hops: Hops = None,
    max_edges: MaxEdges = None,
    aliases: Aliases = None,
    attribute: Attributes = None,
    *,
    options: "ReadOptions",
) -> None:
    """Serve a graph's contexts, schema and queries to agents, and as plain JSON over HTTP."""
    from dynamictrf.errors import UserError, require_extra

    if http is None and (host is not None or workers):
        raise UserError("--host and --workers go with --http PORT.")
    require_extra("mcp", "The mcp command")

    from dynamictrf.mcp_server.access import Access
    from dynamictrf.mcp_server.http import serve
    from dynamictrf.mcp_server.service import Served, Service
    from dynamictrf.mcp_server.tools import mcp_server

    flags = vars(options) | {"trf": trf, "select": select, "hops": hops, "max_edges": max_edges}
    flags |= {"aliases": aliases, "attribute": attribute}
    served = Served(graph, experiment, max_tokens, flags)
    if http is None:
        mcp_server(Service(served)).run()
    else:
        serve(served, Access.of("127.0.0.1" if host is None else host), http, workers or 1)
