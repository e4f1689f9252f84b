"""Tokens and seconds for calls not yet made, from the cached replies where there are some."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from dynamictrf.engine.requests import Request, count_calls
from dynamictrf.engine.workspace import Workspace

# Assumptions, which hold only until there is a reply to learn from.
_PICTURE_TOKENS = {"openai": 765, "gemini": 1120, "local": 64}
_LOW_DETAIL_TOKENS = 85
_FEWEST_TOKENS, _MOST_TOKENS = 8, 4096
_FIRST_TOKEN_S, _TOKENS_PER_S = 1.0, 50.0

_TOKEN = re.compile(r"[^\W\d]+|\d{1,3}|[^\w\s]{1,2}|\n| (?=\d)")
_MEASURED_CHARACTERS = 400


@dataclass(frozen=True)
class Usage:
    """Totals. A pair is a low and a high estimate."""

    calls: float
    input_tokens: float
    output_tokens: tuple[float, float]
    call_seconds: tuple[float, float]

    def for_calls(self, calls: float) -> "Usage":
        scale = calls / self.calls if self.calls else 0.0
        (fewest, most), (least, longest) = self.output_tokens, self.call_seconds
        return Usage(
            calls,
            self.input_tokens * scale,
            (fewest * scale, most * scale),
            (least * scale, longest * scale),
        )


class Forecast:
    def __init__(self, ws: Workspace, requests: Sequence[Request]) -> None:
        self._model = model = ws.experiment.model
        columns = ["request", "task", "trf", "input_tokens", "output_tokens", "reasoning_tokens"]
        rows = ws.replies(requests, [*columns, "seconds"])
        self.replies = len(rows)
        rows["written"] = rows["output_tokens"] + rows["reasoning_tokens"]
        # A prompt's samples are alike, so each prompt counts as one observation.
        self._seen = rows.groupby(["request", "task", "trf"], as_index=False).mean()
        self._known_input = dict(
            zip(self._seen["request"], self._seen["input_tokens"], strict=True)
        )

        seen = [r for r in requests if r.key in self._known_input]
        texts = [r for r in seen if not r.prompt.picture]
        counted = sum(_count_tokens(r.prompt.text) for r in texts)
        self._scale = sum(self._known_input[r.key] for r in texts) / counted if counted else 1.0
        pictures = [self._known_input[r.key] - self._text(r) for r in seen if r.prompt.picture]
        low_detail = model.provider == "openai" and model.image_detail == "low"
        assumed = _LOW_DETAIL_TOKENS if low_detail else _PICTURE_TOKENS[model.provider]
        self._picture = sum(pictures) / len(pictures) if pictures else assumed

    def usage(self, requests: Sequence[Request]) -> Usage:
        calls = count_calls(requests)
        written = self._written(requests)
        read = sum(self._input(request) * len(request.samples) for request in requests)
        timed = self._seen.dropna(subset="seconds")
        if len(timed):
            per_token = timed["seconds"].sum() / max(1.0, timed["written"].sum())
            seconds = written[0] * per_token, written[1] * per_token
        else:
            start = calls * _FIRST_TOKEN_S
            seconds = start + written[0] / _TOKENS_PER_S, start + written[1] / _TOKENS_PER_S
        return Usage(calls, read, written, seconds)

    def _text(self, request: Request) -> float:
        return _count_tokens(request.prompt.text) * self._scale

    def _input(self, request: Request) -> float:
        if request.key in self._known_input:
            return float(self._known_input[request.key])
        return self._text(request) + (self._picture if request.prompt.picture else 0)

    def _written(self, requests: Sequence[Request]) -> tuple[float, float]:
        """The mean of the nearest group that has replies, give or take two standard errors."""
        cap, calls = self._model.max_tokens, count_calls(requests)
        if self._seen.empty:
            return calls * min(_FEWEST_TOKENS, cap or _FEWEST_TOKENS), calls * (cap or _MOST_TOKENS)
        cells: Counter[tuple[str, str]] = Counter()
        for request in requests:
            cells[request.task, request.trf] += len(request.samples)
        groups: Counter[tuple[str | None, str | None]] = Counter()
        for (task, trf), number in cells.items():
            nearest = [(task, trf), (None, trf), (None, None)]
            group = next((g for g in nearest if len(self._group(*g)) >= 3), nearest[-1])
            groups[group] += number
        total = variance = 0.0
        for group, number in groups.items():
            written = self._group(*group)
            spread = written.std() if len(written) >= 3 else written.mean()
            total += number * written.mean()
            variance += (number * spread) ** 2 * (1 / len(written) + 1 / number)
        error = 2 * math.sqrt(variance)
        return max(0.0, total - error), min(total + error, max(total, calls * (cap or math.inf)))

    def _group(self, task: str | None, trf: str | None) -> "pd.Series[float]":
        rows = self._seen
        rows = rows if task is None else rows[rows["task"] == task]
        return (rows if trf is None else rows[rows["trf"] == trf])["written"]


def _count_tokens(text: str) -> float:
    """Roughly, for any tokenizer. The middle of a long prompt, its graph, is all alike."""
    edge = _MEASURED_CHARACTERS
    if len(text) <= 3 * edge:
        return len(_TOKEN.findall(text))
    middle = text[edge:-edge]
    density = len(_TOKEN.findall(middle[:edge])) / edge
    return len(_TOKEN.findall(text[:edge] + text[-edge:])) + density * len(middle)
