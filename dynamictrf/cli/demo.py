"""`demo`."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from dynamictrf.cli.stages import run
from dynamictrf.console import notice

_CAVEAT = """
These are real replies from a model of 256 million parameters, cut off at 16 tokens, scored on one
question a task. So small a model answers near chance and often leaves out the answer tags. The
table shows that every stage works. It cannot show which TRF or router is better.

See its replies:   dynamictrf export {file} replies replies.csv
Try your own model: dynamictrf init"""


def demo(
    store: Annotated[Path, typer.Option(help="Where to keep its replies.")] = Path("demo-store"),
) -> None:
    """Run the whole DAG on a small local model. No key or server is needed."""
    from dynamictrf.extras import require_extra

    require_extra("torch", "The demo")
    file = store / "demo.toml"
    if not file.exists():
        store.mkdir(parents=True, exist_ok=True)
        file.write_bytes((files("dynamictrf.cli") / "demo.toml").read_bytes())
    run(file)
    notice(_CAVEAT.format(file=file))
