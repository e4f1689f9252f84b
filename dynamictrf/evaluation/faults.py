"""Replies that say more about the set-up than about a TRF: cut off, unread, or all alike."""

from collections.abc import Iterator, Mapping

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.evaluation.methods import listed, named
from dynamictrf.evaluation.scorer import task_title

_MOST = 0.5
_FEWEST_REPLIES = 5  # of one task, for it to be named alone
_ALIKE = 0.9
_NAMED = 4


def broken_trfs(replies: pd.DataFrame, where: str = "") -> Iterator[str]:
    """Name the TRFs whose replies are mostly cut off, refused or unreadable.

    The rows have `task`, `trf`, `finish` and `outcome`. A reply counts for one fault at most.
    """
    cut, refused = replies["finish"] == "length", replies["finish"] == "refused"
    kinds = {
        "were cut off at the token limit": (
            cut,
            "Raise model.max_tokens; that asks everything afresh.",
        ),
        "were refusals": (refused, "Read the samples in the report."),
        "held no answer that could be read": (
            (replies["outcome"] == "unreadable") & ~cut & ~refused,
            "They count as wrong. Read the samples in the report.",
        ),
    }
    for fault, (hit, way_out) in kinds.items():
        if not hit.any():
            continue
        places = [
            place for trf, rows in replies.groupby("trf") for place in _places(trf, rows, hit)
        ]
        if len(places) > _NAMED + 1:
            places[_NAMED:] = [counted(len(places) - _NAMED, "other")]
        if places:
            yield f"Most {where}replies in {listed(places)} {fault}. {way_out}"


def _places(trf: object, rows: pd.DataFrame, hit: "pd.Series[bool]") -> Iterator[str]:
    hit = hit[rows.index]
    tasks = hit.groupby(rows["task"]).agg(["mean", "size"])
    bad = tasks["mean"][(tasks["mean"] > _MOST) & (tasks["size"] >= _FEWEST_REPLIES)]
    if hit.mean() > _MOST:
        yield f"{named(str(trf))} ({hit.mean():.0%})"
    else:
        for task, share in bad.items():
            yield f"{named(str(trf))} on {task_title(str(task))} ({share:.0%})"


def fixed_answer(replies: pd.DataFrame) -> str | None:
    """Return the answer that nearly all of one task's replies give, even where it is wrong."""
    read = replies[replies["parsed"].astype(bool)]
    if len(read) < _FEWEST_REPLIES:
        return None
    answer = read["said"].mode()[0]
    same, right = read["said"] == answer, read["correct"].astype(bool)
    misled = read["question_id"][same & ~right]
    # Where the answer really is the commonest, a good model departs from it when it should.
    stubborn = misled.nunique() >= 2 and len(misled) > 3 * (~same & right).sum()
    return str(answer) if same.mean() >= _ALIKE and stubborn else None


def routed_replies(replies: pd.DataFrame, choices: Mapping[str, str]) -> pd.DataFrame:
    return replies[replies["trf"] == replies["question_id"].map(choices)]
