"""Who can use a Prefect server that we start."""

import os
import stat
import subprocess
import sys

import httpx
import pytest
from prefect.settings import temporary_settings
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from dynamictrf.server.launching import prefect_home, secret_file


def list_runs(server, *, auth=None, **headers):
    return httpx.post(f"{server.api_url}/flow_runs/filter", auth=auth, headers=headers, json={})


def test_a_request_needs_the_secret_which_only_its_owner_can_read(prefect):
    assert list_runs(prefect).status_code == 401
    assert list_runs(prefect, auth=("dynamictrf", "")).status_code == 401
    assert list_runs(prefect, auth=tuple(prefect.secret.split(":"))).status_code == 200
    assert prefect.secret.split(":")[1] not in httpx.get(prefect.sign_in_url).text
    assert stat.filemode(secret_file(prefect.port).stat().st_mode) == "-rw-------"


def test_only_its_owner_can_read_the_database(prefect):
    assert stat.filemode((prefect_home() / "prefect.db").stat().st_mode) == "-rw-------"


def test_other_origins_are_refused_even_with_the_secret(prefect):
    auth = tuple(prefect.secret.split(":"))
    assert list_runs(prefect, auth=auth, origin=prefect.address).status_code == 200
    for origin in ("https://other.example", "null", "http://127.0.0.1:1", f"{prefect.address}.x"):
        answer = list_runs(prefect, auth=auth, origin=origin)
        assert answer.status_code == 403 and "access-control-allow-origin" not in answer.headers
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://127.0.0.1:{prefect.port}/api/events/out", origin="https://other.example")


def test_a_command_finds_the_secret_of_serve_and_names_a_wrong_one(study, cli, prefect):
    study.set(alerts={"block": "absent"})
    with temporary_settings({"api.auth_string": ""}):
        assert "no notification block" in cli("deploy", study.file).err
    with temporary_settings({"api.auth_string": "some:other"}):
        assert "Set PREFECT_API_AUTH_STRING" in cli("deploy", study.file).err


def test_importing_a_flow_turns_telemetry_off_before_prefect_is_imported():
    names = ["DO_NOT_TRACK", "PREFECT_SERVER_ANALYTICS_ENABLED"]
    program = (
        "import os, sys, dynamictrf.flows\n"
        f"print('prefect' in sys.modules, *map(os.environ.get, {names}))"
    )
    env = {name: value for name, value in os.environ.items() if name not in names}
    printed = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert printed.split() == ["False", "1", "false"]
