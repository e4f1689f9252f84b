import subprocess
import sys

import pytest
from pydantic import ValidationError

from dynamictrf.providers.opening import model_identity
from dynamictrf.settings import Experiment
from dynamictrf.settings.model import Model
from dynamictrf.settings.section import STORED, Section


def model(provider="openai", **settings):
    return Model(provider=provider, name="m", **settings)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"extra": {"n": 4}}, "probe.k"),
        ({"extra": {"model": "other"}}, "model.name"),
        ({"extra": {"messages": []}}, "prompt"),
        ({"extra": {"stream": True}}, "model.stream"),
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
        ({"price_cached": 1}, "price_in"),
        ({"provider": "antropic"}, "Did you mean 'anthropic'"),
        ({"provider": "anthropic"}, "needs max_tokens"),
        ({"provider": "anthropic", "max_tokens": 9, "temperature": 0}, "leave it out"),
        ({"provider": "vertex", "batch": True}, "For vertex, leave it out"),
        ({"provider": "vertex", "location": "us-central1"}, "needs project"),
        ({"provider": "vertex", "project": "p", "location": "elsewhere.example/"}, "pattern"),
        ({"project": "p"}, "needs the provider vertex"),
        (
            {"base_url": "https://r.openai.azure.com/openai/deployments/d?api-version=1"},
            "openai/v1",
        ),
        ({"max_tokens": 10**30}, "at most 10,000,000"),
        ({"concurrency": 10**6}, "at most 10,000"),
        ({"requests_per_minute": 1e-300}, "at least 0.01"),
        ({"extra": {"top_k": 10**30}}, "64 bits"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_with_the_way_out(settings, says):
    with pytest.raises(ValidationError, match=says) as raised:
        model(**settings)
    assert "secret" not in str(raised.value)


def numbers_of(section):
    properties = section.model_json_schema()["properties"].items()
    kinds = {name: [k.get("type") for k in (p, *p.get("anyOf", ()))] for name, p in properties}
    return [name for name in kinds if {"integer", "number"} & set(kinds[name])]


@pytest.mark.parametrize("name", numbers_of(Model))
def test_every_number_of_a_model_has_a_limit(name):
    with pytest.raises(ValidationError, match=rf"{name}\n.*(at most|less than)"):
        model(**{name: 10**30})


def test_true_is_no_number_in_any_table():
    tables = [table for table in Section.__subclasses__() if table is not Experiment]
    assert Model in tables
    for table in tables:
        for name in numbers_of(table):
            with pytest.raises(ValidationError) as raised:
                table(**{name: True})
            assert (name,) in [fault["loc"] for fault in raised.value.errors()]
    with pytest.raises(ValidationError, match="not true or false"):
        Experiment(model=model(), probe={"questions": {"nodes": [3, True]}})
    assert model(extra={"logprobs": True}, batch=True).extra == {"logprobs": True}


def test_what_an_earlier_release_stored_may_pass_the_limits():
    stored = {"provider": "openai", "name": "m", "timeout_s": 1e9}
    assert Model.model_validate(stored, context=STORED).timeout_s == 1e9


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
        stream=False,
        outage_wait_s=1,
        price_out=1,
        price_cached=1,
    )
    assert model_identity(other) == model_identity(model())


def test_checking_a_model_imports_no_sdk():
    script = (
        "import sys; from dynamictrf.providers.opening import *; "
        "model = Model(provider='openai', name='m'); model_identity(model); "
        "check_model(model, 'key'); "
        "print(*{'openai', 'anthropic', 'google.genai', 'aiohttp', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
