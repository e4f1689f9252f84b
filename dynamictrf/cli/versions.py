"""`versions`."""

import json
from typing import Annotated

import typer

from dynamictrf.cli.arguments import AsJson, ExperimentFile, open_workspace
from dynamictrf.console import notice, printable


def versions(
    file: ExperimentFile,
    use: Annotated[int | None, typer.Option(help="Make this version the current one.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the published versions, or go back to one."""
    import pandas as pd

    from dynamictrf.stages import versions as stage

    ws = open_workspace(file)
    if use is not None:
        stage.make_current(ws, use)
    current = stage.current_number(ws)
    manifests: list[stage.Manifest] = [
        stage.read_manifest(ws, number) | {"current": number == current}
        for number in stage.version_numbers(ws)
    ]
    if as_json:
        print(json.dumps(manifests))
    elif not manifests:
        notice(f"No version is published yet. Make one with: dynamictrf run {file}")
    else:
        rows = [
            {
                "": "*" if m["current"] else "",
                "version": m["version"],
                "created": m["created_at"],
                "router": m["chosen"],
                "validation GRE": m["validation"].get(m["chosen"]),
                "replies": m["counts"]["replies"],
                "moved": m["moved"]["changed"] if m["moved"] else "",
                "served by": ", ".join(m["served_models"]),
            }
            for m in manifests
        ]
        print(printable(pd.DataFrame(rows).round(2).to_string(index=False, na_rep="")))
        folder = next(stage.router_folder(ws, m, m["chosen"]) for m in manifests if m["current"])
        print(f"\n* is current. Its router: {folder}")
