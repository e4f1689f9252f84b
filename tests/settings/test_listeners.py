"""Which Python programs on a loopback port count as a model on this machine."""

import shlex
import socket
import subprocess
import sys

import psutil
import pytest

from dynamictrf.settings.addresses import is_loopback

LISTENER = """import socket, sys
with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    ("file", "arguments", "trusted"),
    [
        ("serve.py", "-u serve.py", True),
        ("app/serve.py", "-m app.serve", True),
        ("app/__main__.py", "-m app", True),
        ("bin/transformers", "bin/transformers serve", True),
        ("site-packages/llama_cpp/server.py", "-m llama_cpp.server", True),
        ("bin/litellm", "bin/litellm --port 4000", False),
        ("bin/unheard-of", "bin/unheard-of", False),
        ("bin/uvicorn", "bin/uvicorn gateway:app", False),
        ("site-packages/tunnel.py", "-m tunnel", False),
        ("site-packages/gateway/main.py", "site-packages/gateway/main.py", False),
        ("site-packages/relay.py", "-mrelay", False),
        ("bin/ollama-proxy", "bin/ollama-proxy", False),
        ("site-packages/sglang_router/launch.py", "-m sglang_router.launch", False),
        ("litellm/proxy/proxy_cli.py", "litellm/proxy/proxy_cli.py", False),
        ("site-packages/litellm.py", "-c 'import litellm'", False),
        ("mine.py", "-c 'import mine'", True),
    ],
)
def test_an_installed_program_counts_only_if_it_is_a_model_server(
    tmp_path, file, arguments, trusted
):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(LISTENER)
    command = [sys.executable, "-S", *shlex.split(arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = {"PYTHONPATH": "site-packages"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as listener:
        assert is_loopback(f"http://127.0.0.1:{int(listener.stdout.readline())}/v1") is trusted


def test_a_port_that_the_system_forwards_with_no_listener_does_not_count(monkeypatch):
    monkeypatch.setattr(psutil, "net_connections", lambda kind: [])
    with socket.create_server(("127.0.0.1", 0)) as forwarded, socket.socket() as not_up:
        not_up.bind(("127.0.0.1", 0))
        assert not is_loopback(f"http://127.0.0.1:{forwarded.getsockname()[1]}/v1")
        assert is_loopback(f"http://127.0.0.1:{not_up.getsockname()[1]}/v1")
