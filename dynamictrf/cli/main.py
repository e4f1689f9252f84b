"""The `dynamictrf` command: its table of commands, and how errors become exit statuses."""

import atexit
import gc
import io
import sys
from collections.abc import Callable

import typer

from dynamictrf.cli import (
    ask,
    compare,
    context,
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
from dynamictrf.cli.outputs import guarding_output
from dynamictrf.console import notice
from dynamictrf.errors import ExpectedError
from dynamictrf.telemetry import turn_telemetry_off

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
    context.context,
    context.mcp,
    ask.draw,
    questions.grade,
    routers.fit,
    routers.route,
)
for command in COMMANDS:
    app.command()(command)
app.add_typer(questions.app, name="questions")
app.add_typer(gitqa.app, name="gitqa")
for group in (app, questions.app, gitqa.app):
    for registered in group.registered_commands:
        assert registered.callback
        registered.callback = guarding_output(registered.callback)


def main() -> None:
    """Run the command that the arguments name, and exit with its status."""
    turn_telemetry_off()
    atexit.register(gc.freeze)  # Python's last collections would walk every imported module.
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
