"""`estimate`, `run`, and its three stages one at a time."""

import json
from typing import Annotated

import typer

from dynamictrf.cli.arguments import AsJson, ExperimentFile, open_workspace
from dynamictrf.cli.prefect_server import prefect_server
from dynamictrf.console import printable
from dynamictrf.errors import StoppedError


def estimate(
    file: ExperimentFile,
    pilot: Annotated[
        int, typer.Option(min=0, help="First buy this many probe calls. The run keeps them.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Show the calls, tokens, dollars and time still to spend."""
    import asyncio

    from dynamictrf.engine.runners import buy_directly
    from dynamictrf.stages import estimating

    ws = open_workspace(file)
    stop = None
    try:
        if pilot:
            requests = estimating.pilot_requests(ws, pilot)
            asyncio.run(buy_directly(ws, requests, "pilot", alone=True))
    except StoppedError as error:
        stop = error
    found = estimating.estimate(ws)
    print(
        json.dumps(found) if as_json else estimating.describe_estimate(ws.experiment.model, found)
    )
    if stop:
        raise stop


def run(file: ExperimentFile) -> None:
    """Probe, train and evaluate. Run it again to resume."""
    from dynamictrf.settings import load_experiment

    experiment = load_experiment(file)
    with prefect_server():
        from dynamictrf.flows.rebuild import rebuild

        rebuild(experiment)
    _print_results(file)


def probe(
    file: ExperimentFile,
    shard: Annotated[
        list[str] | None, typer.Option(help="Only this shard, as `status` names it. Repeatable.")
    ] = None,
) -> None:
    """Ask the probe's missing calls, and label the preferences."""
    from dynamictrf.settings import load_experiment

    experiment = load_experiment(file)
    with prefect_server():
        from dynamictrf.flows.probe import probe as flow

        flow(experiment, shard)


def train(file: ExperimentFile) -> None:
    """Train the routers on the replies in hand, and publish a version."""
    from dynamictrf.settings import load_experiment

    experiment = load_experiment(file)
    with prefect_server():
        from dynamictrf.flows.train import train as flow

        flow(experiment)


def evaluate(file: ExperimentFile) -> None:
    """Score the TRFs, routers and baselines, and write the report."""
    from dynamictrf.settings import load_experiment

    experiment = load_experiment(file)
    with prefect_server():
        from dynamictrf.flows.evaluate import evaluate as flow

        flow(experiment)
    _print_results(file)


def _print_results(file: ExperimentFile) -> None:
    from dynamictrf.stages.results import summary

    print(printable(summary(open_workspace(file))))
