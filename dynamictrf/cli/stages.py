"""`estimate`, `run`, and its three stages one at a time."""

import json
import shlex
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynamictrf.cli.arguments import AsJson, ExperimentFile, open_workspace
from dynamictrf.cli.prefect_server import launching_server
from dynamictrf.console import printable, progress
from dynamictrf.errors import StoppedError

if TYPE_CHECKING:
    from dynamictrf.engine.workspace import Workspace


def estimate(
    file: ExperimentFile,
    pilot: Annotated[
        int,
        typer.Option(min=0, max=10**9, help="First buy this many probe calls. The run keeps them."),
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Show the calls, tokens, dollars and time still to spend."""
    import asyncio

    from dynamictrf.stages import estimating

    ws = open_workspace(file)
    stop = None
    try:
        if pilot:
            asyncio.run(_pilot(ws, pilot))
    except StoppedError as error:
        stop = error
    found = estimating.estimate(ws)
    print(
        json.dumps(found) if as_json else estimating.describe_estimate(ws.experiment.model, found)
    )
    if stop:
        raise stop


async def _pilot(ws: "Workspace", calls: int) -> None:
    """Buy a few probe calls, showing their progress."""
    import asyncio

    from dynamictrf.engine.client import buy_directly
    from dynamictrf.engine.requests import count_calls
    from dynamictrf.stages.estimating import pilot_requests

    requests = pilot_requests(ws, calls)
    ledger = ws.store.ledger(ws.experiment.name)  # The purchase uses its own on another thread.
    shown = ledger.spent().replies
    with progress("pilot", count_calls(ws.missing(requests))) as advance:
        work = asyncio.create_task(buy_directly(ws, requests, "pilot"))
        while not work.done():
            await asyncio.wait([work], timeout=1)
            advance((replies := ledger.spent().replies) - shown)
            shown = replies
        work.result()


def run(file: ExperimentFile) -> None:
    """Probe, train and evaluate. Run it again to resume."""
    _run_flow("rebuild", file)
    _print_results(file)


def probe(
    file: ExperimentFile,
    shard: Annotated[
        list[str] | None, typer.Option(help="Only this shard, as `status` names it. Repeatable.")
    ] = None,
) -> None:
    """Ask the probe's missing calls, and label the preferences."""
    _run_flow("probe", file, shard)


def train(file: ExperimentFile) -> None:
    """Train the routers on the replies in hand, and publish a version."""
    _run_flow("train", file)


def evaluate(file: ExperimentFile) -> None:
    """Score the TRFs, routers and baselines, and write the report."""
    _run_flow("evaluate", file)
    _print_results(file)


def _run_flow(name: str, file: Path, *arguments: object) -> None:
    with launching_server() as connect:
        from dynamictrf.settings import load_experiment

        experiment = load_experiment(file)
        flow = getattr(import_module(f"dynamictrf.flows.{name}"), name)
        connect()

        from dynamictrf.flows.alerts import FILE

        FILE.set(shlex.quote(str(file.absolute())))
        flow(experiment, *arguments)


def _print_results(file: ExperimentFile) -> None:
    from dynamictrf.stages.results import summary

    print(printable(summary(open_workspace(file))))
