"""The Prefect server that a command starts for itself."""

import os
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest

from dynamictrf.errors import UserError
from dynamictrf.server.connecting import using
from dynamictrf.server.launching import bypass_proxies, free_port, local_server, local_worker
from tests.support.hook import serving_hook
from tests.support.study import eventually


@pytest.fixture
def proxy(monkeypatch):
    """Yield the requests that reach a proxy that refuses them all."""
    seen = []

    class Refuse(socketserver.StreamRequestHandler):
        def handle(self):
            seen.append(self.rfile.readline().decode())
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_address[1]}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "localhost")
        yield seen
        server.shutdown()


@contextmanager
def command(home, *arguments):
    env = os.environ | {"PREFECT_HOME": str(home)}
    env.pop("PREFECT_API_URL", None)
    line = [sys.executable, "-m", "dynamictrf", *arguments]
    with subprocess.Popen(line, env=env, stderr=subprocess.PIPE, text=True) as run:
        try:
            yield run
        finally:
            run.kill()


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """A home for servers of these tests' own, which start only if no other server is named."""
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    return tmp_path_factory.getbasetemp() / "own-server"


@pytest.fixture
def hook():
    with serving_hook() as hook:
        yield hook


def kill_server(run):
    for child in psutil.Process(run.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.cmdline()[1:2] == ["-P"] and child.cmdline()[2].endswith("app.py"):
                child.kill()
                return True
    return False


def test_only_the_servers_port_bypasses_the_proxy(proxy, provider):
    url = provider.settings()["base_url"]
    bypass_proxies("http://127.0.0.1:1/api")
    assert httpx.get(url).status_code == 403 and len(proxy) == 1
    bypass_proxies(url)
    httpx.get(url)
    assert len(proxy) == 1 and os.environ["NO_PROXY"].startswith("localhost,")


@pytest.mark.slow
def test_a_command_and_a_worker_reach_their_server_past_a_proxy(proxy, study, home):
    bypass_proxies(study.provider.settings()["base_url"])
    with command(home, "probe", study.file) as run:
        errors = run.communicate(timeout=400)[1]
    assert (run.returncode, len(study.replies())) == (0, 24), errors

    with local_server(ui=False, home=home) as server, local_worker("proxied", server):
        workers = f"{server.api_url}/work_pools/proxied/workers/filter"
        options = {"auth": tuple(server.secret.split(":")), "timeout": 60}
        eventually(lambda: "ONLINE" in httpx.post(workers, **options).text, 400, every=1)
    assert proxy == []


@pytest.mark.slow
def test_a_server_that_dies_is_started_again(study, provider, home):
    study.questions(per_task=10).set(probe={"shard_size": 24})
    provider.latency_s = 0.2
    with command(home, "run", study.file) as run:
        eventually(lambda: provider.calls, 400)
        assert kill_server(run)
        errors = run.communicate(timeout=600)[1]
    assert (run.returncode, "Traceback" in errors) == (0, False), errors
    assert "Starting it again" in errors
    assert len(provider.billed) == study.ws.spent().calls == 120 + 4


@pytest.mark.slow
def test_a_server_that_keeps_dying_stops_the_command_cleanly(study, provider, home, hook):
    with local_server(ui=False, home=home) as server, using(server):
        study.questions(per_task=100).set(alerts={"block": hook.save().block})
    provider.latency_s = 0.5
    with command(home, "probe", study.file) as run:
        eventually(lambda: provider.calls, 400)
        eventually(lambda: run.poll() is not None or (kill_server(run) and False), 150, every=0.3)
        errors = run.stderr.read()
    assert (run.returncode, "Traceback" in errors) == (3, False), errors
    assert "Prefect server died" in errors and "error" not in errors.lower(), errors
    assert 0 < len(study.replies()) >= len(provider.billed) - 4
    assert hook.subjects == ["acme: the probe crashed"]
    assert "Prefect server died" in hook.messages[0]["body"]


def test_a_home_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()  # Unlike a folder's mode, this stops root too.
    with (
        pytest.raises(UserError, match="Set PREFECT_HOME"),
        local_server(ui=False, home=tmp_path / "file/home"),
    ):
        pass


def test_a_server_named_in_a_profile_is_used_and_ours_builds_no_database(study, tmp_path):
    url, home = f"http://127.0.0.1:{free_port()}/api", tmp_path / "home"
    home.mkdir()
    (home / "profiles.toml").write_text(f'active = "a"\n[profiles.a]\nPREFECT_API_URL = "{url}"\n')
    with command(home, "probe", study.file) as run:
        assert f"No Prefect server answers at PREFECT_API_URL = {url}" in run.communicate()[1]
    assert not (home / "prefect.db").exists()


@pytest.mark.slow
def test_a_flow_called_from_python_starts_a_server_that_needs_a_secret(study, provider, home):
    program = f"""
import httpx
from prefect.settings import get_current_settings
from dynamictrf import load_experiment
from dynamictrf.flows.probe import probe

@probe.on_completion
def knock(*_, **__):
    print(httpx.get(get_current_settings().api.url + "/hello").status_code)

probe(load_experiment({str(study.file)!r}))
"""
    env = {name: value for name, value in os.environ.items() if "PREFECT_API" not in name}
    env["PREFECT_HOME"] = str(home)
    printed = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert (printed.split(), len(provider.calls)) == (["401"], 24)
