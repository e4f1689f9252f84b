"""The recommended route's misses: how many have each cause, what to change, and a list of them."""

from collections.abc import Iterator, Mapping

import pandas as pd

from dynamictrf.console import counted, printable
from dynamictrf.evaluation import causes
from dynamictrf.evaluation.causes import CAUSES
from dynamictrf.evaluation.faults import routed_replies
from dynamictrf.evaluation.methods import NEIGHBOURHOOD, NO_GRAPH
from dynamictrf.evaluation.result_grid import Evidence, ResultGrid, right_answer
from dynamictrf.evaluation.scorer import task_title
from dynamictrf.evaluation.table import Cell, ReportTable
from dynamictrf.question import Question
from dynamictrf.trfs.computed import DIRECT, QUERY
from dynamictrf.trfs.evidence import is_cut_aggregate

MOST_LISTED = 100
_LONGEST_CELL = 300
_WORTHWHILE = 0.25  # A change is advised if it mends this share of the misses in question.

_ADVICE = {
    causes.NO_NODE: "Those questions name no node as the graph spells it. List their names for "
    "the nodes in a file under `aliases`, or give the rows `about`.",
    causes.WRONG_PATH: 'For those, "direct" followed a path to another answer. Check their known '
    "answers, and add examples of such questions.",
    causes.WRONG_QUERY: "For those, the model's query ran and gave another answer. Read the "
    "queries in the report, and add examples of such questions or try a stronger model.",
    causes.CUT_OFF: "Raise model.max_tokens, which asks everything afresh.",
    causes.UNREADABLE: "Those replies hold no answer, or several. Read them in the report, and "
    "reword the request for an answer in a file under `prompts`.",
    causes.ABSTAINED: "The model was shown the answer, and declined to give one. Read its reasons "
    "in the report, or try another model.",
    causes.MODEL: "The model was shown the answer. Try a stronger one, and set the two side by "
    "side with `dynamictrf compare`.",
}


def served_misses(evidence: Evidence, grid: ResultGrid) -> pd.DataFrame:
    """Return the recommended route's wrong replies."""
    replies = routed_replies(evidence.answers, grid.served)
    return replies[replies["cause"] != ""]


def count_causes(misses: pd.DataFrame) -> dict[str, int]:
    """Count the misses of each cause, the largest first. A tie goes to the earlier step."""
    counts = misses["cause"].value_counts()
    found = {cause: int(counts[cause]) for cause in CAUSES if cause in counts}
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def explain(evidence: Evidence, grid: ResultGrid) -> str:
    """Name the largest cause of the recommended route's misses, and what to change."""
    misses = served_misses(evidence, grid)
    if misses.empty:
        return ""
    (largest, count), *others = count_causes(misses).items()
    replies = len(routed_replies(evidence.answers, grid.served))
    shares = f"The largest cause is {_quoted(largest)} ({count:,})"
    shares += f", then {_quoted(others[0][0])} ({others[0][1]:,})." if others else "."
    rows = misses[misses["cause"] == largest].drop_duplicates("question_id")
    missed = [evidence.questions[i].shown_in(trf) for i, trf in rows[["question_id", "trf"]].values]
    advice = " ".join(_advice(evidence, largest, missed))
    wrong = f"{len(misses):,} of {counted(replies, 'answer')}"
    return f"The recommended route missed {wrong}. {shares} {advice}"


def _quoted(cause: str) -> str:
    return cause if cause == causes.MODEL else f'"{cause}"'


def _advice(evidence: Evidence, cause: str, missed: list[Question]) -> Iterator[str]:
    if cause == causes.NOT_SHOWN:
        yield from _how_to_show_more(evidence, missed)
    elif cause == causes.UNREADABLE and not evidence.experiment.model.structured:
        yield "Set structured = true under [model], which holds each reply to a JSON schema."
    else:
        yield _ADVICE[cause]
    if cause == causes.MODEL and _could_answer_directly(evidence, missed):
        yield 'Or add "direct" to probe.trfs, which answers with no model where it is sure.'


def _could_answer_directly(evidence: Evidence, missed: list[Question]) -> bool:
    """Tell whether `direct` is left out, though it has a graph file and examples to learn from."""
    probe = evidence.experiment.probe
    learns = bool(probe.questions.file) and not evidence.shown_curve.empty
    return learns and DIRECT not in probe.trfs and any(q.is_own for q in missed)


def _how_to_show_more(evidence: Evidence, missed: list[Question]) -> Iterator[str]:
    """Yield the changes that would show the missing answers. Larger bounds are measured first."""
    curve, changes = evidence.shown_curve, []
    ours = curve if curve.empty else curve[curve["selection"] == curve["selection"].iloc[0]]
    cut = [q for q in missed if is_cut_aggregate(q) or _is_cut_list(q)]
    if len(cut) >= _WORTHWHILE * len(missed):
        changes.append(
            f"For {counted(len(cut), 'question')}, a count or a list was asked of a cut graph."
        )
        changes.append(
            'The "query" route did not compute it: read its replies in the report, and try '
            "structured = true under [model] or a stronger model."
            if QUERY in evidence.experiment.probe.trfs
            else 'Add "query" to probe.trfs, which computes it on the whole graph.'
        )
    mends = False
    if not ours.empty:
        now = ours[ours["scale"] == 1].iloc[0]
        lacking = 1 - now["shown"]
        if now["in_attributes"] >= _WORTHWHILE * lacking > 0:
            mends = True
            changes.append(
                "Some answers are values of node attributes: list those in `attributes`."
            )
        gains = (ours["shown"] - now["shown"]).where(ours["scale"] > 1)
        if gains.max() >= _WORTHWHILE * lacking > 0:
            mends, best = True, ours[gains >= 0.8 * gains.max()].iloc[0]
            bounds = f"max_edges = {best['max_edges']}"
            if best["selection"] != NEIGHBOURHOOD.name:
                bounds += f" and context_tokens = {best['context_tokens']}"
            changes.append(
                f"With {bounds}, {best['shown']:.0%} of the questions are shown their answer, in "
                f"{best['tokens']:,.0f} tokens. Now {now['shown']:.0%} are, in "
                f"{now['tokens']:,.0f}."
            )
    yield from changes
    if mends or 2 * len(cut) > len(missed):
        return
    if ours.empty:
        yield "Their rows hold their own graphs. Check that each has its answer."
    elif ours["selection"].iloc[0] == NEIGHBOURHOOD.name:
        yield (
            'A higher max_edges does not help. Set select = "learned", which follows paths of up '
            "to three steps, or raise hops."
        )
    else:
        hops = "Raise hops, and add" if evidence.experiment.probe.questions.hops else "Add"
        yield (
            f"Higher limits on size do not help. {hops} examples of such questions, and see in the "
            "report whether they were linked to the right nodes."
        )


def _is_cut_list(question: Question) -> bool:
    """Tell whether a part that lacks edges has some items of the answer's list, but not all."""
    known = question.known
    return not question.graph.complete and 0 < len(known.outside or ()) < len(known.values or ())


def causes_table(evidence: Evidence, grid: ResultGrid) -> ReportTable | None:
    """Tabulate the misses by cause, for the recommended route and for each label that was asked."""
    answers = evidence.answers.loc[evidence.answers["trf"] != NO_GRAPH.name]
    groups = {"recommended route": routed_replies(answers, grid.served)}
    groups |= {str(label): rows for label, rows in answers.groupby("trf", sort=False)}
    if not (present := [cause for cause in CAUSES if (answers["cause"] == cause).any()]):
        return None
    data = pd.DataFrame(
        {"method": name, "answers": len(rows)} | dict.fromkeys(present, 0) | count_causes(rows)
        for name, rows in groups.items()
    )
    rows = [
        [Cell(name), *(Cell(f"{count:,}") for count in counts)]
        for name, *counts in data.itertuples(index=False)
    ]
    note = "Each wrong answer has one cause: the first step of its route that failed."
    head = ["", "answers", *present]
    return ReportTable("causes", "Misses by cause", note, head, [rows[:1], rows[1:]], data)


def misses_to_list(evidence: Evidence, grid: ResultGrid) -> pd.DataFrame:
    """Return one miss of each missed question, up to `MOST_LISTED`. The causes take turns."""
    misses = served_misses(evidence, grid).drop_duplicates("question_id")
    order = {cause: place for place, cause in enumerate(count_causes(misses))}
    turns = misses.groupby("cause").cumcount().sort_values(kind="stable")
    chosen = misses.loc[turns.index[:MOST_LISTED]].sort_index()
    return chosen.sort_values("cause", key=lambda column: column.map(order), kind="stable")


def misses_table(
    evidence: Evidence, grid: ResultGrid, texts: Mapping[tuple[str, int], str]
) -> ReportTable:
    """List the misses. `texts` has the replies of `misses_to_list`, by question id and sample."""
    rows = []
    listed = misses_to_list(evidence, grid)[["question_id", "sample", "trf", "cause"]]
    for id_, sample, route, cause in listed.itertuples(index=False):
        question = evidence.questions[id_].shown_in(route)
        asked = question.text or f"{task_title(question.task)}, on {question.nodes} nodes"
        about, known = "; ".join(question.graph.about_names), right_answer(question) or ""
        rows.append([cause, route, asked, about, known, texts.get((id_, sample), "")])
    head = ["cause", "route", "question", "linked to", "known answer", "reply"]
    data = pd.DataFrame([map(_shortened, row) for row in rows], columns=head)
    if not evidence.has_own_questions:
        data = data.drop(columns="linked to")
    missed = served_misses(evidence, grid)["question_id"].nunique()
    note = f"These are {len(rows)} of the {missed:,} questions. " * (len(rows) < missed)
    note += "`dynamictrf export EXP.toml answers answers.csv` writes every reply, with its prompt."
    cells = [list(map(Cell, row)) for row in data.itertuples(index=False)]
    title, head = "The recommended route's misses", list(data.columns)
    return ReportTable("misses", title, note, head, [cells], data, words=len(head))


def _shortened(text: str) -> str:
    """Put a text on one line, and cut out the middle of a long one."""
    text, half = printable(" ".join(text.split())), _LONGEST_CELL // 2
    return text if len(text) <= _LONGEST_CELL else f"{text[:half]} … {text[-half:]}"
