"""`estimate`."""

import json
from typing import Annotated

import typer

from dynamictrf.cli.arguments import AsJson, ExperimentFile, open_workspace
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

    from dynamictrf.engine.direct import buy_directly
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
