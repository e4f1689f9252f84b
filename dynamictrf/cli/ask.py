"""The commands `ask` and `draw`, which take the user's own graph."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from dynamictrf.cli.arguments import Plugins, reads_graph
from dynamictrf.cli.own_flags import (
    About,
    Aliases,
    Attributes,
    ContextTokens,
    Hops,
    MaxEdges,
    Selection,
)

if TYPE_CHECKING:
    from dynamictrf.asking.many import QuestionList
    from dynamictrf.readers.graphs import ReadOptions


Text = str | None


@reads_graph
def ask(
    graph: Annotated[Path, typer.Argument(help="An edge list, matrix, GraphML, GML, DOT, ...")],
    question: Annotated[str, typer.Argument(help="In English.", show_default=False)] = "",
    experiment: Annotated[
        Path | None, typer.Option(metavar="EXP.toml", help="Names the model and its router.")
    ] = None,
    questions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Many questions, a line or a row each.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT", help="For their answers, as JSON Lines."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the route and prompt.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    task: Annotated[Text, typer.Option(help="Such as shortest_path, free, or own label.")] = None,
    source: Annotated[Text, typer.Option(help="The node to start from.")] = None,
    target: Annotated[Text, typer.Option(help="The node to end at, or to classify.")] = None,
    trf: Annotated[Text, typer.Option(help="Use this TRF, direct or query.")] = None,
    labels: Annotated[Text, typer.Option(help="The node attribute or file with classes.")] = None,
    names: Annotated[
        bool | None,
        typer.Option(
            "--names/--no-names",
            help="Send names and edge labels with a free question. Default: only to a model on "
            "this machine, or if the experiment allows it.",
            show_default=False,
        ),
    ] = None,
    about: About = None,
    select: Selection = None,
    hops: Hops = None,
    max_edges: MaxEdges = None,
    context_tokens: ContextTokens = None,
    aliases: Aliases = None,
    attribute: Attributes = None,
    plugin: Plugins = None,
    *,
    options: "ReadOptions",
) -> None:
    """Answer a question about your own graph, and check the answer where a solver can."""
    import json
    from dataclasses import asdict

    from dynamictrf.console import notice
    from dynamictrf.errors import UserError
    from dynamictrf.readers.graphs.listing import no_collection

    # A cached ask is mostly imports, which leave no garbage to look for.
    with no_collection():
        from dynamictrf.asking import api
        from dynamictrf.asking.answer import record, report

    flags: Any = asdict(options)
    flags.update(task=task, source=source, target=target, trf=trf, labels=labels, plugin=plugin)
    flags.update(names=names, about=about, hops=hops, max_edges=max_edges, attribute=attribute)
    flags.update(select=select, context_tokens=context_tokens, aliases=aliases)
    if questions:
        if question:
            raise UserError("There is both a question and --questions. Leave one out.")
        _check_output(output)
        _answer_many(api.open_list(graph, questions, experiment, dry_run, flags), output, dry_run)
    if output:
        raise UserError("-o goes with --questions. For one question, redirect --json to a file.")
    with no_collection():
        answer = api.ask(graph, question, experiment, dry_run=dry_run, **flags)
    for note in answer.notes:
        notice(note)
    print(json.dumps(record(answer)) if as_json else report(answer))


def _check_output(output: Path | None) -> None:
    from dynamictrf.errors import UserError

    if output and output.is_dir():
        raise UserError(f"-o {output} is a folder. Name a file, such as answers.jsonl.")
    if output and output.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise UserError(f"The answers are JSON Lines. Name the file {output.stem}.jsonl.")


def _answer_many(batch: "QuestionList", output: Path | None, dry_run: bool) -> NoReturn:
    """Write a JSON line for each answer, in order, and exit with the batch's status.

    After Ctrl-C, a question without a reply gets a line that says so.
    """
    import json
    import sys
    from contextlib import ExitStack

    from dynamictrf.asking.answer import record
    from dynamictrf.console import notice
    from dynamictrf.readers.rows import replacing

    final: set[int] = set()
    written, interrupted = 0, False

    def write(*positions: int) -> None:
        nonlocal written
        final.update(positions)
        while written in final:
            line, written = json.dumps(record(batch.answers[written])), written + 1
            print(line, file=file, flush=not output)

    with ExitStack() as stack:
        file = sys.stdout
        if output:
            direct = output.exists() and not output.is_file()  # such as /dev/stdout
            path = output if direct else stack.enter_context(replacing(output))
            file = stack.enter_context(path.open("w", encoding="utf-8", newline="\n"))
        try:
            batch.run(dry_run=dry_run, done=write)
        except KeyboardInterrupt:
            if not batch.submitted:
                raise
            interrupted = True
            write(*range(len(batch.answers)))
    for line in batch.summary():
        notice(line)
    if interrupted:
        notice("Interrupted. The replies so far are saved. Run the same command again to go on.")
    raise typer.Exit(130 if interrupted else 3 if batch.stops else 2 if batch.bad_rows else 0)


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
    from dynamictrf.plugins.tables import Tables
    from dynamictrf.readers.graphs import read_graph

    texts, read = Tables.from_flags(plugin).texts, read_graph(graph, options, weighted=None)
    for note in (*read.notes, *write_trf(read, trf, output, texts), f"Wrote {output}."):
        notice(note)
