"""`init` and `demo`: where a new user starts."""

from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated, Literal

import typer

from dynamictrf.cli.stages import run
from dynamictrf.console import notice
from dynamictrf.errors import UserError

_CAVEAT = """
These are real replies from a model of 256 million parameters, cut off at 16 tokens, scored on one
question a task. So small a model answers near chance and often leaves out the answer tags. The
table shows that every stage works. It cannot show which TRF or router is better.

See its replies:   dynamictrf export {file} replies replies.csv
Try your own model: dynamictrf init"""


def init(
    file: Annotated[Path, typer.Argument()] = Path("experiment.toml"),
    plan: Annotated[
        Literal["small", "thrifty", "paper"], typer.Option(help="The size of the probe.")
    ] = "small",
) -> None:
    """Write a commented experiment file."""
    from dynamictrf.settings.questions import PLANS, SMALL

    if file.exists():
        raise UserError(f"{file} exists already. Name another file, or remove it first.")
    chosen = PLANS.get(plan, SMALL)
    template = Template((files("dynamictrf.cli") / "init.toml").read_text(encoding="utf-8"))
    offered = "\n".join(
        f"#   {name + ':':9}per_task = {p.per_task}, k = {p.k} ({p.calls:,} calls). {p.note}"
        for name, p in ({"small": SMALL} | PLANS).items()
    )
    text = template.substitute(
        plans=offered,
        per_task=chosen.per_task,
        k=chosen.k,
        evaluation_per_task=chosen.evaluation_per_task,
        evaluation_k=chosen.evaluation_k,
        kind="encoder" if plan == "paper" else "auto",
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    notice(f"Wrote {file}. Name your model in it, then run: dynamictrf estimate {file}")


def demo(
    store: Annotated[Path, typer.Option(help="Where to keep its replies.")] = Path("demo-store"),
) -> None:
    """Run the whole DAG on a small local model. No key or server is needed."""
    from dynamictrf.errors import require_extra

    require_extra("torch", "The demo")
    file = store / "demo.toml"
    if not file.exists():
        store.mkdir(parents=True, exist_ok=True)
        file.write_bytes((files("dynamictrf.cli") / "demo.toml").read_bytes())
    run(file)
    notice(_CAVEAT.format(file=file))
