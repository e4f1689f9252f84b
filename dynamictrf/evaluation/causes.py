"""Why a reply missed: the first step of its route that failed."""

import re
from collections.abc import Mapping
from functools import cache

import pandas as pd

from dynamictrf.evaluation.methods import NO_GRAPH, STEPS
from dynamictrf.grading import answer_kind
from dynamictrf.graph.names import folded
from dynamictrf.question import Question
from dynamictrf.readers.own_questions import shown_names
from dynamictrf.routers.recommendation import DEFAULT_TRF
from dynamictrf.trfs.computed import is_aggregate
from dynamictrf.trfs.evidence import is_cut_aggregate, shows_count, shows_verdict

NO_NODE = "no node found"
NOT_SHOWN = "answer not shown"
CUT_OFF = "reply cut off"
UNREADABLE = "reply unreadable"
ABSTAINED = "abstained"
MODEL = "the model"
WRONG_PATH = "wrong path"  # `direct` answered, and no model was asked.
WRONG_QUERY = "wrong query"  # The model wrote one that ran, and gave another answer.
CAUSES = (NO_NODE, NOT_SHOWN, WRONG_PATH, WRONG_QUERY, CUT_OFF, UNREADABLE, ABSTAINED, MODEL)
BEFORE_THE_MODEL = (NO_NODE, NOT_SHOWN, WRONG_PATH)

# A baseline with its own wording is sent the part of the default TRF.
_PARTS = {step.label: DEFAULT_TRF for steps in STEPS.values() for step in steps if step.wording}
_BY_OUTCOME = {"cut_off": CUT_OFF, "unreadable": UNREADABLE, "abstained": ABSTAINED}


def with_causes(replies: pd.DataFrame, questions: Mapping[str, Question]) -> pd.DataFrame:
    """Add the column `cause` to graded replies. It is empty for a right one."""

    @cache
    def lack(id_: str, label: str) -> str | None:
        if label == NO_GRAPH.name:
            return NOT_SHOWN
        if not (shown := questions[id_].shown_in(_PARTS.get(label, label))).is_own:
            return None
        return NO_NODE if not shown.nodes else NOT_SHOWN if lacks_answer(shown) else None

    def cause(id_: str, label: str, outcome: str, finish: str, computed: bool, calls: int) -> str:
        if outcome == "right":
            return ""
        if computed:
            return WRONG_QUERY if calls else WRONG_PATH
        by_finish = {"refused": ABSTAINED, "length": CUT_OFF}.get(finish)
        return lack(id_, label) or by_finish or _BY_OUTCOME.get(outcome, MODEL)

    names = ("question_id", "trf", "outcome", "finish", "computed", "calls")
    columns = (replies[name].tolist() for name in names)
    return replies.assign(cause=pd.Series(list(map(cause, *columns)), replies.index, dtype=str))


def lacks_answer(question: Question) -> bool:
    """Tell whether the part that an own question is shown lacks its answer, or what gives it."""
    graph, kind = question.graph, answer_kind(question)
    if not graph.nodes or is_cut_aggregate(question):
        return True
    if kind == "number" and is_aggregate(question):
        return False  # A count may happen to be the name of a node elsewhere.
    if (named := named_answer_is_shown(question)) is not None:
        return not named
    if graph.complete:
        return False
    if kind == "yes_no":
        return not shows_verdict(question)
    if kind == "number" and shows_count(question):  # It may be a count in another language.
        return False
    known = [folded(answer) for answer in question.known.values or ()]
    items = (*(graph.attributes or ()), *(graph.edge_attributes or ()))
    texts = [*(value for item in items for _, value in item), *filter(None, graph.relations or ())]
    words = f" {' '.join(map(folded, texts))} "
    found = [bool(re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", words)) for answer in known]
    return not (any(found) if question.known.match == "any" else all(found))


def named_answer_is_shown(question: Question) -> bool | None:
    """Tell whether the part has the answer's names. Return None if the graph has no such name."""
    visible = shown_names(question.graph) - {"yes", "no"}
    found = any(folded(answer) in visible for answer in question.known.values or ())
    if not question.known.outside:
        return found or None
    return found and question.known.match == "any"
