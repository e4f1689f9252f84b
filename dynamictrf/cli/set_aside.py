"""`set-aside`: take bad replies out of the cache."""

from datetime import datetime
from typing import Annotated, Literal

import typer

from dynamictrf.cli.arguments import ExperimentFile, open_workspace
from dynamictrf.console import counted, printable

_TIMES = ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S"]
_EXAMPLES, _ENDING_CHARACTERS = 3, 70


def set_aside(
    file: ExperimentFile,
    cut_prompts: Annotated[
        bool, typer.Option("--cut-prompts", help="The token count shows that the prompt was cut.")
    ] = False,
    no_answer: Annotated[
        bool, typer.Option("--no-answer", help="It ended as if whole, with no </answer>.")
    ] = False,
    finish: Annotated[
        Literal["stop", "length", "refused"] | None, typer.Option(help="It ended in this way.")
    ] = None,
    input_tokens: Annotated[int | None, typer.Option(help="Its prompt had this count.")] = None,
    served_model: Annotated[str | None, typer.Option(help="This model served it.")] = None,
    endpoint: Annotated[str | None, typer.Option(help="It came from this address.")] = None,
    task: Annotated[str | None, typer.Option(help="It was bought for this task.")] = None,
    trf: Annotated[str | None, typer.Option(help="It was bought for this TRF.")] = None,
    since: Annotated[
        datetime | None, typer.Option(formats=_TIMES, metavar="TIME", help="From this local time.")
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(formats=_TIMES, metavar="TIME", help="Before this one.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show them.")] = False,
) -> None:
    """Set aside the model's stored replies that meet every filter, to ask them again."""
    from dynamictrf.engine.budget import dollars
    from dynamictrf.stages.setting_aside import Filters, MatchingReplies

    ws = open_workspace(file)
    columns = finish, input_tokens, served_model, endpoint, task, trf
    selection = MatchingReplies(ws, Filters(cut_prompts, no_answer, *columns, since, until))
    rows = selection.rows()
    if rows.empty:
        print(printable(f"No stored reply of {ws.experiment.model.name} meets every filter."))
        return
    counts = rows.groupby(["task", "trf"]).size().rename("replies").reset_index()
    print(printable(counts.to_string(index=False)))
    for text in rows["text"].drop_duplicates()[:_EXAMPLES]:
        print(printable(f"One ends: {text[-_ENDING_CHARACTERS:]!r}"))
    usd = rows["cost_usd"].sum()
    cost = f" They cost {dollars(usd)}, which stays counted." if usd else ""
    if dry_run:
        print(f"Would set aside {counted(len(rows), 'reply', 'replies')}.{cost}")
        return
    moved = selection.set_aside()
    print(f"Set aside {counted(moved, 'reply', 'replies')} in {ws.cache.set_aside_folder}.{cost}")
    if moved < len(rows):
        print(f"{len(rows) - moved:,} more are in a run that has not ended. Try again after it.")
    print(f"Ask again with: dynamictrf run {file}")
