"""The `dynamictrf` command: its table of commands, and how errors become exit statuses."""

import io
import os
import sys
from collections.abc import Callable

import typer

from dynamictrf.cli import (
    ask,
    compare,
    demo,
    deploy,
    gitqa,
    questions,
    records,
    routers,
    set_aside,
    stages,
    start,
)
from dynamictrf.console import notice
from dynamictrf.errors import ExpectedError

app = typer.Typer(
    help="Find the best way to show a graph to a multimodal model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS: tuple[Callable[..., None], ...] = (
    demo.demo,
    start.init,
    stages.estimate,
    stages.run,
    stages.probe,
    stages.train,
    stages.evaluate,
    compare.compare,
    records.status,
    records.export,
    records.versions,
    set_aside.set_aside,
    deploy.deploy,
    deploy.serve,
    ask.ask,
    ask.draw,
    questions.grade,
    routers.fit,
    routers.route,
)
for command in COMMANDS:
    app.command()(command)
app.add_typer(questions.app, name="questions")
app.add_typer(gitqa.app, name="gitqa")


def main() -> None:
    os.environ["DO_NOT_TRACK"] = "1"
    os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that a terminal cannot spell
    try:
        app(prog_name="dynamictrf")
    except ExpectedError as error:
        notice(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        notice(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        sys.exit(2)
