"""`estimate`."""

import json
from typing import Annotated

import typer

from dynamictrf.cli.arguments import AsJson, ExperimentFile, open_workspace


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
    if pilot:
        asyncio.run(buy_directly(ws, estimating.pilot_requests(ws, pilot), "pilot", alone=True))
    found = estimating.estimate(ws)
    print(
        json.dumps(found) if as_json else estimating.describe_estimate(ws.experiment.model, found)
    )
