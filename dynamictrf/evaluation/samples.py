"""A few questions for a reader to open: what was sent, what came back, and how it was graded."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from PIL import Image

from dynamictrf.evaluation.board import Board
from dynamictrf.evaluation.scopes import headings, within
from dynamictrf.question import Question

QUESTIONS_A_TASK = 2
_LONGEST_TEXT = 6000
_WIDEST_PICTURE = 768


@dataclass(frozen=True)
class Call:
    prompt: str
    reply: str
    png: bytes | None = None


@dataclass(frozen=True)
class Exchange:
    """A question's first sample under one label."""

    label: str
    calls: Sequence[Call]
    correct: bool
    reason: str
    tokens: float
    finish: str


@dataclass(frozen=True)
class Sample:
    heading: str
    question: Question
    routed_to: str
    exchanges: Sequence[Exchange]


def pick_questions(board: Board, router: str) -> Iterator[tuple[str, str]]:
    """Headings and question ids: each task in turn, so that stopping early drops none of them.

    A task gives the first question that the router got right and the first that it got wrong.
    """
    questions = board.questions.assign(right=board.measures["correct"][router].round()).dropna(
        subset="right"
    )
    picks = []
    for scope, heading in headings(questions).items():
        rows = within(questions, scope)
        varied = rows.iloc[rows.duplicated("right").argsort(kind="stable")]
        picks.append([(heading, id_) for id_ in varied["question_id"][:QUESTIONS_A_TASK]])
    return (pick for turn in zip_longest(*picks) for pick in turn if pick)


def clipped(text: str) -> str:
    """Keep both ends, since the question and the answer come last."""
    half, extra = _LONGEST_TEXT // 2, len(text) - _LONGEST_TEXT
    return text if extra <= 0 else f"{text[:half]}\n[{extra:,} characters left out]\n{text[-half:]}"


def shrunk(png: bytes) -> bytes:
    with Image.open(io.BytesIO(png)) as picture:
        small = picture.convert("RGB")
    small.thumbnail((_WIDEST_PICTURE, _WIDEST_PICTURE))
    out = io.BytesIO()
    small.quantize(32, Image.Quantize.FASTOCTREE).save(out, "PNG")
    return out.getvalue()
