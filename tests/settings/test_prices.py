import pandas as pd
import pytest
from pydantic import ValidationError

from dynamictrf.engine.budget import WorstCase
from dynamictrf.providers.base import Message
from dynamictrf.providers.openai.wire import request_body
from dynamictrf.settings.model import Model
from dynamictrf.trfs.pictures.source import Picture
from dynamictrf.trfs.prompts import Prompt

M = 1_000_000
GATEWAY = {"base_url": "http://127.0.0.1:1/v1", "price_in": 1.0, "price_out": 2.0}
LONG = "x" * 2000


def model(name, provider="openai", **settings):
    return Model(provider=provider, name=name, max_tokens=100, **settings)


def claude(name="claude-haiku-5-5", **settings):
    return model(name, "anthropic", **settings)


@pytest.mark.parametrize(
    ("chosen", "usd"),
    [
        (model("gpt-4o"), 12.5),
        (model("gpt-4o-2024-08-06", base_url="https://API.openai.com:443/v1"), 12.5),
        (model("models/gemini-2.5-flash", "gemini"), 2.8),
        (model("gemini-2.5-flash", "vertex"), 2.8),
        (claude("claude-haiku-4-5"), 6.0),
        (model("gpt-4o", price_in=1.0), 11.0),
        (model("gpt-4o", price_in=0.0, price_out=0.0), 0.0),
        (model("gpt-4o", **GATEWAY), 3.0),
    ],
)
def test_prices_come_from_the_file_and_then_from_the_providers_list(chosen, usd):
    assert chosen.cost(1000, 1000) == pytest.approx(usd / 1000)
    assert chosen.cost(1000, 1000, batch=True) == pytest.approx(usd / 2000)


@pytest.mark.parametrize(
    "settings", [{"name": "unlisted"}, {"name": "gpt-4o", "base_url": GATEWAY["base_url"]}]
)
def test_no_price_is_guessed(settings):
    assert model(**settings).cost(1, 1) is None
    with pytest.raises(ValidationError, match="budget_usd needs price_in"):
        model(**settings, budget_usd=1)
    assert model("gpt-4o", budget_usd=1).priced


@pytest.mark.parametrize(
    "chosen",
    [
        claude(),
        claude(price_in=0.1, price_out=0.5),
        model("anthropic/claude-haiku-5-5", **GATEWAY | {"price_in": 0.1, "price_out": 0.5}),
        model(
            "unlisted",
            price_in=0.1,
            price_out=0.5,
            long_prompt={"above": 100_000, "price_in": 0.5, "price_out": 2.5},
        ),
    ],
)
def test_a_long_prompt_raises_the_price_of_the_whole_call(chosen):
    expected = [(100_000 * 0.1 + 10 * 0.5) / M, (100_001 * 0.5 + 10 * 2.5) / M]
    assert list(chosen.cost(pd.Series([100_000, 100_001]), 10)) == pytest.approx(expected)
    assert WorstCase(chosen).usd(Prompt("0" * 100_001, None)) > expected[1]


@pytest.mark.parametrize(
    ("chosen", "reported", "factor"),
    [
        (model("gpt-5"), "priority", 2),
        (model("gpt-5", extra={"service_tier": "priority"}), "", 2),
        (model("gpt-5", extra={"service_tier": "priority"}), "default", 1),
        (model("gpt-5", extra={"service_tier": "flex"}), "", 0.5),
        (model("gpt-5", extra={"service_tier": "flex"}, price_in=1, price_out=2), "flex", 1),
        (model("unlisted", extra={"service_tier": "priority"}, **GATEWAY), "", 2.5),
        (claude("claude-opus-5-5", extra={"speed": "fast"}), "fast", 2),
    ],
)
def test_a_service_tier_changes_the_bill_and_is_within_the_worst_case(chosen, reported, factor):
    usd = chosen.cost(1000, 100, tier=reported)
    assert usd == pytest.approx(factor * chosen.cost(1000, 100, tier="default"))
    assert usd <= chosen.worst_cost(1000, 100)


def test_cached_tokens_have_the_lists_prices():
    luna = model("gpt-5.6-luna", price_in=1, price_out=2)
    assert luna.cost(1000, 0, 0, 1000) == pytest.approx(1.25 / 1000)
    assert claude("claude-haiku-4-5").cost(3000, 0, 1000, 1000) == pytest.approx(2.35 / 1000)
    for_an_hour = claude("claude-haiku-4-5", extra={"cache_control": {"ttl": "1h"}})
    assert for_an_hour.cost(1000, 0, 0, 1000) == pytest.approx(2 / 1000)
    assert model("gpt-4o", **GATEWAY).cost(1000, 0, 1000) == pytest.approx(1 / 1000)


@pytest.mark.parametrize(
    ("chosen", "text", "samples", "cached"),
    [
        (claude(), LONG, 2, True),
        (claude(), LONG, 1, False),
        (claude(), "short", 9, False),
        (claude(price_cache_write=0.2), LONG, 2, False),
        (claude(price_cache_write=0.2), LONG, 3, True),
        (model("gpt-5.6-luna"), LONG, 2, True),
        (model("gpt-4o"), LONG, 2, False),
        (model("unlisted", **GATEWAY), LONG, 2, False),
    ],
)
def test_a_cache_write_is_paid_for_only_where_it_saves(chosen, text, samples, cached):
    assert chosen.caches_prompt(text, False, samples) is cached


def test_automatic_writes_are_turned_off_only_where_they_cost_and_the_file_is_silent():
    def options(chosen):
        return request_body(chosen, Message(LONG)).get("prompt_cache_options")

    assert options(model("gpt-5.6-luna")) == {"mode": "explicit"}
    assert options(model("gpt-5.6-luna", extra={"prompt_cache_key": "a"})) is None
    assert options(model("gpt-5.6-luna", **GATEWAY)) is None
    assert options(model("gpt-4o")) is None


@pytest.mark.parametrize(
    ("chosen", "measured", "tokens"),
    [
        (model("unlisted", **GATEWAY), 0, 48_169),
        (model("unlisted", **GATEWAY), 8_500, 25_501),
        (model("gpt-4o-mini"), 8_500, 48_169),
        (claude(), 0, 4_784),
        (claude(), 100, 4_784),
    ],
)
def test_the_worst_case_covers_a_larger_picture_than_any_measured(chosen, measured, tokens):
    prompt = Prompt("Why?", Picture("graph{0--1}", "dot"))
    assert WorstCase(chosen, 0, measured).usd(prompt) >= chosen.cost(tokens, 100)


def test_a_batch_pays_the_lists_price_for_cached_input_where_that_is_not_halved():
    chosen = model("gpt-4o")
    assert chosen.cost(M, M, batch=True) == pytest.approx(1.25 + 5)
    assert chosen.cost(M, 0, cached=M, batch=True) == pytest.approx(1.25)
