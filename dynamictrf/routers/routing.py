"""A router's choices as JSON objects, with its reasons and its doubts."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

from dynamictrf.errors import UserError
from dynamictrf.question import Question
from dynamictrf.routers.base import Router
from dynamictrf.routers.outcome import OutcomeRouter


def routes(
    router: Router,
    questions: Sequence[Question],
    alpha: float | None = None,
    token_budget: float | None = None,
    explain: bool = False,
) -> list[dict[str, Any]]:
    """`trf` and `scores` for each question. A TRF under the accuracy floor has no score."""
    if token_budget is None:
        scores = router.scores(questions, alpha)
    else:
        scores = _predictor(router, "--token-budget").scores_within(questions, token_budget)
    lines: list[dict[str, Any]] = []
    for question, row in zip(questions, scores.to_numpy().tolist(), strict=True):
        own = {trf: score for trf, score in zip(scores, row, strict=True) if isfinite(score)}
        trf = max(own, key=own.__getitem__)
        doubts = [router.unfamiliar(question)]
        if token_budget is not None and own[trf] < 0:
            doubts.append(f"No TRF fits the budget; this one needs {token_budget - own[trf]:.0f}.")
        warning = " ".join(filter(None, doubts))
        lines.append({"trf": trf, "scores": own} | ({"warning": warning} if warning else {}))
    if explain:
        predictor = _predictor(router, "--explain")
        for position, trf, accuracy, tokens in predictor.explain(questions).itertuples(index=False):
            lines[position].setdefault("predicted", {})[trf] = {
                "accuracy": round(accuracy, 4),
                "tokens": round(tokens, 1) if predictor.counts_tokens else None,
            }
    return lines


def _predictor(router: Router, option: str) -> OutcomeRouter:
    if not isinstance(router, OutcomeRouter):
        raise UserError(
            f"{option} needs predicted accuracy and tokens, which the {router.kind} router lacks.\n"
            "Train one that has them with: dynamictrf fit OUTCOMES --kind outcome --out DIR"
        )
    return router
