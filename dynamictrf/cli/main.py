"""The `dynamictrf` command: its table of commands, and how errors become exit statuses."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from dynamictrf.console import notice
from dynamictrf.errors import ExpectedError

app = typer.Typer(
    help="Find the best way to show a graph to a multimodal model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS = {
    "demo": "demo", "init": "init", "estimate": "estimate", "run": "stages", "probe": "stages",
    "train": "stages", "evaluate": "stages", "status": "status", "export": "export",
    "versions": "versions", "deploy": "deploy", "serve": "deploy", "ask": "ask", "draw": "draw",
    "grade": "grade", "fit": "routers", "route": "routers",
}  # fmt: skip
for name, module in COMMANDS.items():
    if find_spec(f"dynamictrf.cli.{module}"):
        app.command(name)(getattr(import_module(f"dynamictrf.cli.{module}"), name))
for name in ("questions", "gitqa"):
    if find_spec(f"dynamictrf.cli.{name}"):
        app.add_typer(import_module(f"dynamictrf.cli.{name}").app, name=name)


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    os.environ["DO_NOT_TRACK"] = "1"
    os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        app(prog_name="dynamictrf")
    except ExpectedError as error:
        notice(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        notice(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        sys.exit(2)
