import subprocess
import sys

import pytest
from pydantic import ValidationError

from dynamictrf.reasoners.providers import model_identity
from dynamictrf.settings.model import Model


def model(provider="openai", **settings):
    return Model(provider=provider, name="m", **settings)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"extra": {"n": 4}}, "probe.k"),
        ({"extra": {"model": "other"}}, "model.name"),
        ({"extra": {"messages": []}}, "prompt"),
        ({"extra": {"stream": True}}, "whole"),
        ({"extra": {"max_completion_tokens": 9}}, "model.max_tokens"),
        ({"extra": {"seed": 1}}, "toward one reply"),
        ({"extra": {"top_k": float("nan")}}, "nan|finite"),
        ({"provider": "gemini", "extra": {"generationConfig": {"candidateCount": 2}}}, "probe.k"),
        ({"provider": "gemini", "extra": {"generation_config": {"seed": 2}}}, "toward one reply"),
        ({"provider": "gemini", "image_detail": "low"}, "needs the provider openai"),
        ({"provider": "local", "batch": True}, "openai or gemini"),
        ({"base_url": "localhost:8000"}, "must look like"),
        ({"base_url": "http://127.0.0.1:eighty/v1"}, "[Pp]ort"),
        ({"base_url": "http://127.0.0.1/v1 "}, "space"),
        ({"base_url": "http://127.0.0.1/v1/chat/completions"}, "off its end"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "login"),
        ({"api_key_env": "sk-secret"}, "not the key itself"),
        ({"budget_usd": 5}, "price_in"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_with_the_way_out(settings, says):
    with pytest.raises(ValidationError, match=says) as raised:
        model(**settings)
    assert "secret" not in str(raised.value)


def test_the_identity_is_pinned_since_a_change_would_buy_everything_again():
    assert model_identity(model()) == {"provider": "openai", "name": "m", "image_detail": "high"}
    assert model_identity(model("gemini", temperature=0, max_tokens=9)) == {
        "provider": "gemini",
        "name": "m",
        "temperature": 0.0,
        "max_tokens": 9,
    }


@pytest.mark.parametrize(
    "setting",
    [
        {"revision": "2"},
        {"temperature": 0},
        {"top_p": 0.5},
        {"max_tokens": 9},
        {"reasoning_effort": "low"},
        {"image_detail": "low"},
        {"extra": {"top_k": 5}},
    ],
)
def test_what_can_change_a_reply_changes_the_identity(setting):
    assert model_identity(model(**setting)) != model_identity(model())


def test_how_a_model_is_reached_and_paid_does_not():
    other = model(
        base_url="http://127.0.0.1:8000/v1",
        api_key_env="KEY",
        concurrency=3,
        timeout_s=5,
        batch=True,
        price_in=1,
        max_calls=7,
    )
    assert model_identity(other) == model_identity(model())


def test_checking_a_model_imports_no_sdk():
    script = (
        "import sys; from dynamictrf.reasoners.providers import *; "
        "model = Model(provider='openai', name='m'); model_identity(model); "
        "check_model(model, 'key'); "
        "print(*{'openai', 'google.genai', 'aiohttp', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
