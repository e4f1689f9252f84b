"""A stream's reservation stays ahead of what its server has written."""

import asyncio

import pytest

from dynamictrf.engine.budget import Allowance, Amount, WorstCase
from dynamictrf.engine.metering import Reservation
from dynamictrf.providers.base import CallError
from dynamictrf.trfs.prompts import Prompt
from tests.support.study import PRICES


def stream(study, budget, texts):
    """Meter one event for each text. Return the sums journalled, the events read and any error."""
    worst_case, prompt = WorstCase(study.set(model=PRICES).experiment.model), Prompt("Why?", None)
    sums = []

    async def record(usd):
        sums.append(usd)

    async def read():
        allowance = Allowance(Amount(1, budget), None)
        worst = await allowance.reserve(lambda: Amount(1, worst_case.usd(prompt)), top_up=False)
        held = Reservation(worst, allowance, worst_case, prompt, record)
        for number, text in enumerate(texts, 1):
            try:
                await held.meter([text])
            except CallError as error:
                return sums, number, error
        return sums, len(texts), None

    return asyncio.run(read())


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        *[(" word", 1), ("word " * 20, 20), ("0->1->2->3->4 ", 9), ("道路 ", 3)],
        *[("0,1," * 15, 60), ("道路" * 30, 60)],
    ],
)
def test_an_endless_stream_is_charged_for_all_that_it_wrote_and_within_the_budget(
    study, text, tokens
):
    sums, events, error = stream(study, 0.1, [text] * 20_000)
    assert error.reply.output_tokens / 3 < events * tokens <= error.reply.output_tokens
    assert sums == sorted(sums) and 0.09 < error.reply.output_tokens * 10 / 1e6 < sums[-1] <= 0.1


@pytest.mark.parametrize("texts", [[" Xqzjv"] * 200, ["de no"] * 200, [*" node" * 200]])
def test_a_stream_that_keeps_to_max_tokens_is_left_alone_at_the_very_cap(study, texts):
    assert stream(study, 0.0021, texts) == ([], len(texts), None)
