"""`questions` writes a question file, and `grade` grades replies to one."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynamictrf.cli import own_flags
from dynamictrf.cli.arguments import Plugins, open_workspace, reads_graph
from dynamictrf.cli.outputs import refuse_overwriting
from dynamictrf.console import counted, notice
from dynamictrf.errors import UserError

if TYPE_CHECKING:
    from dynamictrf.question import Question
    from dynamictrf.readers.graphs import ReadOptions, SimpleGraph


app = typer.Typer(help="Write a question file.", no_args_is_help=True)

Out = Annotated[
    Path, typer.Option("--out", "-o", metavar="FILE", help="A .jsonl or .parquet file to write.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same questions.")]
GraphFile = Annotated[Path, typer.Argument(metavar="GRAPH", help="A graph file.")]
Count = Annotated[
    int | None,
    typer.Option(min=1, max=10**9, help="How many questions. Default: all that are held out."),
]
MaxNodes = Annotated[int, typer.Option(min=2, help="The most nodes that a question shows.")]


class GraphSet(StrEnum):
    FULL = "full"
    STANDARD = "standard"


@app.command()
def random(
    out: Out,
    per_task: Annotated[
        int, typer.Option(min=1, max=100_000, help="How many questions a task.")
    ] = 20,
    seed: Seed = 0,
    task: Annotated[
        list[str] | None, typer.Option(help="Repeat for several. Default: the probe's seven.")
    ] = None,
    nodes: Annotated[
        tuple[int, int], typer.Option(metavar="LEAST MOST", help="The range of graph sizes.")
    ] = (3, 30),
    family: Annotated[
        list[str] | None,
        typer.Option(help="Such as tree; repeat for several. Default: erdos_renyi."),
    ] = None,
    sample_from: Annotated[
        Path | None, typer.Option(metavar="GRAPH", help="Take connected samples of a graph file.")
    ] = None,
    directed: Annotated[bool, typer.Option("--directed", help="Make the edges one-way.")] = False,
    plugin: Plugins = None,
) -> None:
    """Generate questions on random graphs."""
    from dynamictrf.plugins.tables import Tables
    from dynamictrf.problems.families import SAMPLE
    from dynamictrf.problems.generation import generate

    tables, own = Tables.from_flags(plugin), {}
    if sample_from:
        from dynamictrf.readers.held_out import sampled_family

        own[SAMPLE] = sampled_family(sample_from, nodes[0])
    questions = generate(
        task or None,
        per_task,
        nodes,
        seed,
        families=[*(family or ()), *own],
        directed=directed,
        problems=tables.problems,
        known_families=tables.families | own,
    )
    _write(questions, out)


@app.command()
def nlgraph(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A checkout of NLGraph.")],
    out: Out,
    graph_set: Annotated[GraphSet, typer.Option("--set", help="Which graphs.")] = GraphSet.FULL,
    task: Annotated[
        list[str] | None, typer.Option(help="Repeat for several. Default: all eight.")
    ] = None,
) -> None:
    """Import the NLGraph benchmark, whose full set is GVLQA-BASE."""
    from dynamictrf.readers.nlgraph import read_nlgraph

    _write(read_nlgraph(folder, task, graph_set.value), out)


def _without_real_questions(out: Path) -> Path:
    """Refuse an output file to which someone has added questions of their own."""
    from dynamictrf.question import GENERATED
    from dynamictrf.readers.rows import rows_or_faults

    real = False
    with suppress(UserError):  # It is no question file, or there is none.
        rows = (row for _, row in rows_or_faults(out) if not isinstance(row, UserError))
        real = out.is_file() and any(
            r.get("question") and r.get("family") != GENERATED for r in rows
        )
    if real:
        raise UserError(f"{out} has questions that were not generated. Choose another name.")
    return out


@app.command("graph")
@reads_graph
def from_graph(
    graph: Annotated[Path, typer.Argument(metavar="GRAPH", help="A graph file or folder.")],
    out: Annotated[
        Path,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE",
            help="A .jsonl, .csv or .parquet file to write.",
            callback=_without_real_questions,
        ),
    ],
    options: "ReadOptions",
    count: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="How many questions. Default: 1,000.")
    ] = None,
    seed: Seed = 0,
    experiment: Annotated[
        Path | None, typer.Option(metavar="EXP.toml", help="Have its model word the questions.")
    ] = None,
) -> None:
    """Make questions in words, with known answers, from a graph alone."""
    from dynamictrf.generating.files import write_from_graph
    from dynamictrf.readers.graphs import graph_files

    refuse_overwriting([out], graph_files(graph, options).paths if graph.exists() else ())
    ws = open_workspace(experiment) if experiment else None
    write_from_graph(graph, out, options, count, seed, ws)


@app.command()
@reads_graph
def links(
    graph: GraphFile,
    out: Out,
    options: "ReadOptions",
    count: Count = None,
    seed: Seed = 0,
    max_nodes: MaxNodes = 30,
) -> None:
    """Make link prediction questions from a real graph."""
    from dynamictrf.readers.held_out import link_questions

    _write(_first(link_questions(_read(graph, options), seed, max_nodes), count), out)


@app.command()
@reads_graph
def classes(
    graph: GraphFile,
    labels: Annotated[
        str,
        typer.Option(metavar="FILE|ATTRIBUTE", help="A table of node and class, or an attribute."),
    ],
    out: Out,
    options: "ReadOptions",
    count: Count = None,
    seed: Seed = 0,
    max_nodes: MaxNodes = 30,
) -> None:
    """Make node classification questions from a real graph."""
    from dynamictrf.readers.held_out import class_questions
    from dynamictrf.readers.labels import read_labels

    whole = _read(graph, options)
    known = read_labels(labels, whole)
    for note in known.notes:
        notice(note)
    if isolated := len(whole.names) - len({node for edge in whole.edges for node in edge}):
        notice(f"Dropped {counted(isolated, 'node')} with no link.")
    _write(_first(class_questions(whole, known.classes, seed, max_nodes), count), out)


def _read(path: Path, options: "ReadOptions") -> "SimpleGraph":
    """Read a graph as undirected links, and report what it has and what was dropped."""
    from dynamictrf.readers.graphs import merge, read_listing

    if options.directed:
        raise UserError("Link and class questions are undirected. Leave out --directed.")
    options = replace(options, directed=False)
    graph = merge(read_listing(path, options), options, weighted=False)
    size = f"{counted(len(graph.names), 'node')} and {counted(len(graph.edges), 'link')}"
    notice(f"{path}: {size}, from {counted(graph.rows, 'row')}.")
    for note in graph.notes:
        notice(note)
    if graph.loops:
        notice(f"Dropped {counted(len(graph.loops), 'loop')}.")
    return graph


def _first(questions: Iterator["Question"], count: int | None) -> list["Question"]:
    """Return the first `count` questions, and say so if there are fewer."""
    taken = list(islice(questions, count))
    if count and len(taken) < count:
        notice(f"The held-out tenth gives only {counted(len(taken), 'question')}, not {count:,}.")
    return taken


def _write(questions: list["Question"], out: Path) -> None:
    from dynamictrf.readers.question_files import write_questions

    write_questions(questions, out)
    tasks = Counter(question.task for question in questions)
    detail = ", ".join(f"{task} {number:,}" for task, number in tasks.items())
    notice(f"Wrote {counted(len(questions), 'question')} to {out} ({detail}).")


@reads_graph
def grade(
    file: Annotated[Path, typer.Argument(help="Rows of a question's fields plus `reply`.")],
    options: "ReadOptions",
    plugin: Plugins = None,
    graph: own_flags.Graph = None,
    hops: own_flags.Hops = None,
    max_edges: own_flags.MaxEdges = None,
    attribute: own_flags.Attributes = None,
) -> None:
    """Grade each reply in a file, and print one JSON line for each."""
    from dynamictrf import grading
    from dynamictrf.plugins.tables import Tables
    from dynamictrf.readers.question_files import read_replies

    # A bad row stops the command before it prints, so that output is never partial.
    own = own_flags.own_rows(file, graph, hops, max_edges, attribute, options, needs_a_node=False)
    replies = read_replies(file, Tables.from_flags(plugin).problems, own)
    verdicts = [grading.grade(question, reply) for question, reply in replies]
    for verdict in verdicts:
        print(json.dumps(asdict(verdict)))
    correct = sum(verdict.correct for verdict in verdicts)
    notice(f"{correct:,} of {counted(len(verdicts), 'reply', 'replies')} correct.")
