import io
import logging
import traceback

import pytest

from dynamictrf.errors import UserError
from dynamictrf.providers.base import CallError
from dynamictrf.providers.opening import check_model, find_key
from dynamictrf.settings.model import Model
from tests.support.provider import Http

KEY = "made-up-key-0123456789"
AMBIENT = ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID")


def test_nothing_from_the_environment_goes_to_a_custom_address(api, monkeypatch):
    for variable in (
        *AMBIENT,
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
    ):
        monkeypatch.setenv(variable, KEY)
    for variable in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, f"X-Team: {KEY}\nauthorization: Bearer {KEY}")
    for variable in ("OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.setenv(variable, f"{api.server.url}/elsewhere")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    api.ask()
    assert KEY not in str(api.server.calls[0].headers)


def test_a_named_variable_goes_to_a_custom_address(api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    api.ask(api_key_env="OPENAI_API_KEY")
    assert api.server.calls[0].key == KEY


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("openai", "OPENAI_API_KEY"),
        ("gemini", "GEMINI_API_KEY"),
        ("vertex", "GOOGLE_API_KEY"),
        ("anthropic", "ANTHROPIC_API_KEY"),
    ],
)
def test_the_provider_itself_gets_its_usual_variable(provider, variable, monkeypatch):
    monkeypatch.delenv(variable, raising=False)
    model = Model(provider=provider, name="m", max_tokens=9)
    with pytest.raises(UserError, match=f"export {variable}="):
        check_model(model)
    monkeypatch.setenv(variable, KEY)
    assert find_key(model).value == KEY
    assert KEY not in repr(find_key(model))


def test_a_look_alike_address_is_not_the_provider(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for url in ("https://api.openai.com.example/v1", "http://api.openai.com/v1"):
        assert find_key(Model(provider="openai", name="m", base_url=url)).source is None


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("openai", "OPENAI_BASE_URL"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL"),
        ("vertex", "GOOGLE_VERTEX_BASE_URL"),
        ("anthropic", "ANTHROPIC_BASE_URL"),
    ],
)
def test_an_address_in_the_environment_is_neither_obeyed_nor_ignored(
    provider, variable, monkeypatch
):
    monkeypatch.setenv(variable, "http://127.0.0.1:8000/v1")
    with pytest.raises(UserError, match=f"{variable} is set"):
        check_model(Model(provider=provider, name="m", max_tokens=9), KEY)


@pytest.mark.parametrize("key", [f"{KEY}\n{KEY}", f"“{KEY}”", " "])
def test_a_mangled_key_is_refused_without_being_shown(key):
    with pytest.raises(UserError, match="Copy it in again") as raised:
        check_model(Model(provider="openai", name="m"), key)
    assert KEY not in str(raised.value)


@pytest.fixture
def log():
    """All that any library logs, from the level INFO up."""
    root, handler = logging.getLogger(), logging.StreamHandler(io.StringIO())
    level, loggers = root.level, root.manager.loggerDict.values()
    tops = [root, *(each for each in loggers if not getattr(each, "propagate", True))]
    root.setLevel(logging.INFO)
    for logger in tops:
        logger.addHandler(handler)
    yield handler.stream
    for logger in tops:
        logger.removeHandler(handler)
    root.setLevel(level)


@pytest.mark.parametrize(
    "answer", ["bad_key", Http(200, f"<p>{KEY}</p>"), Http(500, {"error": "x" * 290 + KEY})]
)
def test_a_key_that_the_server_echoes_is_in_no_error_or_log(api, answer, log):
    with pytest.raises(CallError) as raised:
        api.answering(answer).ask(key=KEY)
    assert KEY[:8] not in "".join(traceback.format_exception(raised.value)) + log.getvalue()


def test_a_key_that_the_server_echoes_is_in_no_reply(api):
    api.server.responder = lambda call: f"Your key is {call.key}."
    assert api.ask(key=KEY).text == "Your key is [key]."
