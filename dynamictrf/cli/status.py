"""`status`."""

import json

from dynamictrf.cli.arguments import AsJson, ExperimentFile, open_workspace
from dynamictrf.console import printable


def status(file: ExperimentFile, as_json: AsJson = False) -> None:
    """Show coverage, failed shards with their reasons, and money spent."""
    from dynamictrf.stages import status as stage

    ws = open_workspace(file)
    found = stage.status(ws)
    print(json.dumps(found) if as_json else printable(stage.describe_status(ws, found)))
