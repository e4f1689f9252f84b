"""Having an experiment's model reword generated questions, and write them for described edges."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from dynamictrf.console import counted, notice
from dynamictrf.digest import digest
from dynamictrf.engine.client import buy_directly
from dynamictrf.engine.requests import count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.generating.questions import (
    Generated,
    distinct_texts,
    generate,
    is_fair,
    says,
    split_key_of,
)
from dynamictrf.generating.sampling import is_nameable
from dynamictrf.graph.graph import DESCRIPTION
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import folded
from dynamictrf.graph.subgraph import OWN_TASK
from dynamictrf.question import Question
from dynamictrf.readers.own_questions import NOTHING
from dynamictrf.readers.question_files import has_own_questions
from dynamictrf.trfs.prompts import Prompt

_REWORD = """\
A program worded this question from the labels in a knowledge graph:

{question}

Reword it as a person would ask it, in everyday words. It must ask for exactly the same thing. \
Keep {names} spelled as given, and do not answer it. Reply with the new question alone."""
_WRITE = """\
This is what a knowledge graph says about {name} and {answer}:

{description}

Write one question that this text answers, and whose only right answer is {answer}. It must \
contain {name} spelled as given, and must not contain {answer}. Reply with the question alone."""
_LONGEST_DESCRIPTION, _LONGEST_QUESTION = 1500, 400  # characters
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)
_WRAPPING = re.compile(r"^\W*(\w+ )?question\W*:\W*|^[\s\"“*`>#-]+|[\s\"”*`]+$|</?\w+>", re.I)
# What a rewording must neither gain nor lose: that it asks for a number, and a negation.
_SIGNS = (
    re.compile(r"\b(how many|number of|count)\b"),
    re.compile(r"\b(not|never|no|without|\w+n t)\b"),
)


def worded_by_model(ws: Workspace, index: GraphIndex, count: int, seed: int) -> list[Generated]:
    """Return up to `count` questions, with one cached call for each.

    A query whose rewording fails the checks keeps its own wording. A described edge is dropped.
    """
    _require_names(ws)
    share = count // 2 if any(index.graph.relations) else count
    described = list(islice(_described_edges(index, seed), share))
    queries = generate(index, count - len(described), seed, wordings=1)
    prompts = [_REWORD.format(question=q.text, names=_quoted(*q.names, q.bound)) for q in queries]
    replies = _replies(ws, [*prompts, *(prompt for _, prompt in described)])
    questions, usable = [], 0
    for plain, reply in zip([*queries, *(q for q, _ in described)], replies, strict=True):
        worded = replace(plain, text=_question_in(reply))
        if is_fair(index, worded) and (not plain.text or _signs(worded) == _signs(plain)):
            questions.append(worded)
            usable += 1
        elif plain.text:
            questions.append(plain)
    if replies and not usable:
        raise UserError(
            f"None of the model's {counted(len(replies), 'reply', 'replies')} is one question "
            "that keeps the names and does not give the answer. Try a stronger model, raise "
            "max_tokens if it reasons, or leave out --experiment."
        )
    notice(f"{usable:,} of the model's {counted(len(replies), 'wording')} passed the checks.")
    return list(distinct_texts(questions))


def _require_names(ws: Workspace) -> None:
    """Refuse unless the experiment lets a graph's names go to its model, as it would for `ask`."""
    model, file = ws.experiment.model, ws.experiment.probe.questions.file
    allowed = model.send_names
    if allowed is None:
        is_own = bool(file and Path(file).is_file() and has_own_questions(Path(file)))
        allowed = model.on_this_machine or is_own
    if not allowed:
        raise UserError(
            "Wording questions sends the graph's names, relations and descriptions to the model, "
            "which this experiment does not allow. Nothing was sent.\n"
            "Set send_names = true under [model], or leave out --experiment."
        )


def _described_edges(index: GraphIndex, seed: int) -> Iterator[tuple[Generated, str]]:
    """Yield a question with no text yet, and its prompt, for each edge that has a description.

    The answer is the end with fewer edges, since a hub would be a good guess at any question.
    """
    graph = index.graph
    lots = [
        (digest({"seed": seed, "text": text}), edge, text)
        for edge, text in enumerate(graph.edge_attributes.get(DESCRIPTION) or ())
        if text.strip()
    ]
    for _, edge, text in sorted(lots):
        ends = int(graph.heads[edge]), int(graph.tails[edge])
        answer, name = graph.names.take(sorted(ends, key=graph.adjacency.degree))
        if all(is_nameable(index, end) for end in ends) and not says(name, answer):
            prompt = _WRITE.format(
                name=_quoted(name), answer=_quoted(answer), description=text[:_LONGEST_DESCRIPTION]
            )
            yield Generated("", (answer,), (name,), "sentence", split_key_of(name, answer)), prompt


def _replies(ws: Workspace, prompts: Sequence[str]) -> list[str]:
    """Buy the replies that are not cached, and return each prompt's. A cut one counts as empty."""
    requests = [
        ws.request(Question(OWN_TASK, NOTHING, text), "wording", Prompt(text, None), [0])
        for text in prompts
    ]
    if not requests:
        return []
    if calls := count_calls(ws.missing(requests)):
        notice(f"Asking {ws.experiment.model.name} for {counted(calls, 'wording')}.")
        asyncio.run(buy_directly(ws, requests))
    rows = ws.replies(requests, ["request", "text", "finish"])
    texts = dict(rows.loc[rows["finish"] == "stop", ["request", "text"]].to_numpy())
    return [texts.get(request.key, "") for request in requests]


def _question_in(reply: str) -> str:
    """Return a reply's only question, without its wrapping, or else the empty text."""
    lines = [_WRAPPING.sub("", line) for line in _THINKING.sub("", reply).splitlines()]
    lines = [line for line in lines if line and not line.endswith(":")]
    found = [line for line in lines if line.endswith("?")] or lines
    is_one = len(found) == 1 and len(found[0]) <= _LONGEST_QUESTION and found[0].isprintable()
    return found[0] if is_one else ""


def _signs(question: Generated) -> list[bool]:
    return [bool(sign.search(folded(question.text))) for sign in _SIGNS]


def _quoted(*names: str) -> str:
    return " and ".join(f'"{name}"' for name in names if name)
