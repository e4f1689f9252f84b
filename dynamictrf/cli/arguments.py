"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from dynamictrf.engine.workspace import Workspace

ExperimentFile = Annotated[Path, typer.Argument(metavar="EXP.toml", help="The experiment file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def open_workspace(file: Path) -> "Workspace":
    from dynamictrf.engine.workspace import Workspace
    from dynamictrf.settings import load_experiment

    return Workspace(load_experiment(file))
