"""`compare`: should we move to the other model?"""

import json
from pathlib import Path
from typing import Annotated

import typer

from dynamictrf.cli.arguments import AsJson


def compare(
    first: Annotated[Path, typer.Argument(metavar="A.toml", help="The model in use.")],
    second: Annotated[Path, typer.Argument(metavar="B.toml", help="The one to move to.")],
    as_json: AsJson = False,
) -> None:
    """Compare two evaluated models, each as its version routes it. It buys nothing."""
    from dynamictrf.evaluation.comparison import describe_comparison
    from dynamictrf.evaluation.page import terminal_width
    from dynamictrf.stages import comparing

    found = comparing.compare(first, second)
    print(json.dumps(found) if as_json else describe_comparison(found, terminal_width()))
