"""Every test names its credentials and its address, so that nothing looks for others."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from dynamictrf.errors import UserError
from dynamictrf.providers.base import Fault
from dynamictrf.providers.opening import find_key
from dynamictrf.settings.model import Model
from tests.support.provider import Http

LOGIN = {"api_key_env": "GOOGLE_APPLICATION_CREDENTIALS", "project": "acme"}


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


@pytest.fixture(autouse=True)
def account(server, private_key, tmp_path, monkeypatch):
    path = tmp_path / "service account.json"
    fields = {"type": "service_account", "project_id": "acme", "client_email": "a@example.com"}
    fields |= {"private_key": private_key, "token_uri": f"{server.url}/token"}
    path.write_text(json.dumps(fields))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    monkeypatch.setenv("GOOGLE_API_KEY", "ambient-key")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "ambient-project")
    return path


@pytest.mark.parametrize("location", [None, "europe-west4"])
def test_a_service_account_asks_in_its_project_and_location(vertex, server, location):
    reply = vertex.ask(png=b"picture", max_tokens=64, location=location, **LOGIN)
    (call,) = server.calls
    assert call.path == (
        f"/v1/projects/acme/locations/{location or 'global'}"
        "/publishers/google/models/loopback-vlm:streamGenerateContent"
    )
    assert (call.key, call.png, call.cap(["maxOutputTokens"])) == ("loopback-token", b"picture", 64)
    assert "ambient" not in str(call.headers)
    assert reply.text == server.billed[0].answer.text


def test_a_key_needs_no_project(vertex, server):
    vertex.ask(key="express-key")
    assert server.calls[0].path.startswith("/v1/publishers/google/models/")
    assert server.calls[0].key == "express-key"


def test_default_credentials_go_only_to_google_unless_they_are_named(vertex, server):
    vertex.ask(project="acme")
    assert server.calls[0].key == "no-key"
    assert find_key(Model(provider="vertex", name="m", project="acme")).is_login


def test_credentials_that_google_refuses_stop_the_run_for_free(vertex, server):
    server.token = Http(400, {"error": "invalid_grant", "error_description": "Account deleted."})
    error = vertex.failure(**LOGIN)
    assert (error.fault, error.maybe_billed, server.calls) == (Fault.SETUP, False, [])
    assert "Account deleted" in str(error)


def test_a_damaged_credentials_file_is_named(vertex, account):
    account.write_text("{")
    with pytest.raises(UserError, match=r"service account\.json"):
        vertex.ask(**LOGIN)
