import json
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx
import networkx as nx
import psutil
import pytest
from starlette.testclient import TestClient

import dynamictrf
from dynamictrf.mcp_server.access import Access
from dynamictrf.mcp_server.http import http_app
from dynamictrf.mcp_server.service import Served, Service
from tests.support.mcp_client import check_tools
from tests.support.skilled import train
from tests.support.study import eventually

ALIEN = {"question": "Who directed Alien?"}
TOKEN = "a-secret-of-some-length"


def client_of(graph, experiment=None, host="127.0.0.1"):
    """Return a client that calls the app in this process, with no socket."""
    app = http_app(Service(Served(graph, experiment, None, {})), Access.of(host), 8000)
    return TestClient(app, base_url="http://127.0.0.1:8000")


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_command_serves_mcp_and_plain_json_on_loopback(films, workers):
    command = [sys.executable, "-m", "dynamictrf", "mcp", films, "--http", "0"]
    with subprocess.Popen([*command, f"--workers={workers}"], stderr=subprocess.PIPE) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline().decode())[0]
            check_tools(f"{url}/mcp")
            reply = httpx.post(f"{url}/context", json=ALIEN, timeout=60, trust_env=False)
        finally:
            server.send_signal(signal.SIGINT)
        assert b"Traceback" not in server.stderr.read()
    assert server.returncode == 130
    assert reply.json() == json.loads(json.dumps(vars(dynamictrf.context(films, **ALIEN))))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux spreads a port's connections.")
def test_a_pool_of_connections_is_spread_over_the_workers(films):
    command = [sys.executable, "-m", "dynamictrf", "mcp", films, "--http", "0", "--workers", "2"]
    with psutil.Popen(command, stderr=subprocess.PIPE) as server, ExitStack() as pool:
        pool.callback(server.terminate)
        port = int(re.search(rb":(\d+)/mcp", server.stderr.readline())[1])

        def held(status):
            sockets = (child.net_connections() for child in server.children())
            return sorted(sum(one.status == status for one in own) for own in sockets)[-2:]

        eventually(lambda: held("LISTEN") == [2, 2], seconds=120)  # the shared one, and its own
        for _ in range(120):
            pool.enter_context(socket.create_connection(("127.0.0.1", port)))
        eventually(lambda: sum(held("ESTABLISHED")) == 120, seconds=120)
        assert min(held("ESTABLISHED")) >= 15
    assert server.returncode == -signal.SIGTERM


@pytest.mark.parametrize(("sentences", "at_once"), [(3, True), (700, False)])
def test_long_descriptions_are_ranked_off_the_event_loop(tmp_path, sentences, at_once):
    story = " ".join(f"Ida sold barrel number {n} today." for n in range(sentences))
    graph = nx.path_graph(["Ida", "Bo", "Cy"])
    nx.set_node_attributes(graph, story, "description")
    nx.write_graphml(graph, file := tmp_path / "inn.graphml")
    asked = {"question": "What did Ida sell?", "max_tokens": 150}
    found = Service(Served(file, None, None, {})).context_at_once(**asked, about=None)
    assert (found is not None) == at_once
    served = client_of(file).post("/context", json=asked).json()["text"]
    assert served == dynamictrf.context(file, **asked).text and "Ida sold barrel" in served


def test_a_bad_request_gets_its_cause_and_the_server_goes_on(films):
    client = client_of(films)
    for body, status, cause in [
        ('{"question": ""}', 400, "empty"),
        ('{"question": "Who directed Alien?", "max_tokens": 5}', 400, "too small"),
        ('{"question": "Who directed Alien?", "max_tokens": 0}', 400, "too small"),
        ('{"question": "Who directed Alien?", "max_tokens": true}', 400, "`max_tokens`"),
        ('{"question": "Who directed Alien?", "graph": "other.tsv"}', 400, "`graph`"),
        ('{"question": "Who?", "about": ["Alian"]}', 400, "Did you mean 'Alien'"),
        ('{"question": "Xyzzy?"}', 400, "names no node"),
        ('{"question": ["Alien"]}', 400, "`question`"),
        ('{"question": "\\ud800"}', 400, "JSON"),
        ("Who directed Alien?", 400, "JSON"),
        ("[" * 50_000, 400, "JSON"),
        (b"\xff\xfe", 400, "JSON"),
        ("", 400, "JSON"),
        (" " * 100_001, 413, "100,000 bytes"),
        (iter([b" " * 60_000] * 2), 413, "100,000 bytes"),
    ]:
        reply = client.post("/context", content=body)
        assert reply.status_code == status and cause in reply.json()["error"], body
    assert client.post("/context", json=ALIEN).json()["about"] == ["Alien"]


def test_a_long_question_is_answered_as_a_short_one_is(films):
    long = {"question": ALIEN["question"] + " " * 3900}
    with client_of(films) as client:
        replies = [client.post("/context", json=body).json() for body in (ALIEN, long)]
    assert replies[0]["triples"] == replies[1]["triples"] != []


def test_a_typed_clients_null_and_whole_float_are_taken(films):
    client = client_of(films)
    plain = client.post("/context", json=ALIEN | {"max_tokens": 200})
    typed = client.post("/context", json=ALIEN | {"max_tokens": 200.0, "about": None})
    assert (typed.status_code, typed.json()) == (200, plain.json())
    assert client.post("/context", json=ALIEN | {"max_tokens": 200.5}).status_code == 400


@pytest.mark.parametrize("route", ["/context", "/mcp"])
def test_other_origins_and_hosts_are_refused(films, route):
    with client_of(films) as client:
        for origin in ("https://site.example", "null", "http://localhost:3000"):
            assert client.post(route, json=ALIEN, headers={"origin": origin}).status_code == 403
        for host in ("site.example:8000", "localhost.site.example"):
            assert client.post(route, json=ALIEN, headers={"host": host}).status_code == 421
        own = client.post(route, json=ALIEN, headers={"origin": "http://localhost:8000"})
        assert own.status_code == (200 if route == "/context" else 400)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "", "site.example"])
def test_an_address_beyond_loopback_is_refused_without_a_token(monkeypatch, host):
    monkeypatch.setenv("DYNAMICTRF_TOKEN", " ")
    with pytest.raises(dynamictrf.UserError, match=r"DYNAMICTRF_TOKEN|IP address"):
        Access.of(host)


def test_with_a_token_every_request_needs_it(films, monkeypatch):
    monkeypatch.setenv("DYNAMICTRF_TOKEN", "short")
    with pytest.raises(dynamictrf.UserError, match="under 16 characters"):
        Access.of("0.0.0.0")
    monkeypatch.setenv("DYNAMICTRF_TOKEN", TOKEN)
    client = client_of(films, host="0.0.0.0")
    for route in ("/context", "/mcp"):
        for given in (b"", b"Bearer", b"Bearer \xe9", f"Basic {TOKEN}", f"Bearer {TOKEN}x"):
            reply = client.post(route, json=ALIEN, headers={"authorization": given})
            assert reply.status_code == 401
    headers = {"authorization": f"Bearer {TOKEN}", "host": "graphs.example"}
    assert client.post("/context", json=ALIEN, headers=headers).status_code == 200
    headers["origin"] = "https://site.example"
    assert client.post("/context", json=ALIEN, headers=headers).status_code == 403


def test_the_command_names_what_keeps_it_from_starting(cli, films):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        for arguments, cause in [
            ((films, "--http", taken.getsockname()[1], "--workers", 2), "Choose another port"),
            ((films, "--host", "127.0.0.1"), "go with --http"),
            ((films, "--max-tokens", 0), "too small"),
            ((films.with_name("gone.tsv"), "--http", 0), "No such file"),
        ]:
            ran = cli("mcp", *arguments)
            assert ran.status == 2 and cause in ran.err


def test_a_repeated_request_follows_the_graph_through_edits_and_half_writes(films):
    client, whole = client_of(films), films.read_text()
    first = client.post("/context", json=ALIEN).json()
    assert client.post("/context", json=ALIEN).json() == first
    films.write_text(whole[:1000].rstrip())
    during = client.post("/context", json=ALIEN).json()
    assert during["text"] == first["text"] and "half written" in during["notes"][0]
    films.write_text(whole.replace("Ridley", "Tony"))
    after = client.post("/context", json=ALIEN).json()
    assert "Tony Scott" in after["text"] and after["notes"] == first["notes"]


def test_a_new_version_is_picked_up_and_a_spoiled_experiment_is_outlived(workload, study):
    client = client_of(workload.folder / "map.csv", study.file)

    def asked():
        return client.post("/context", json={"question": "Who owns Service 7?"}).json()

    assert asked()["trf"] == "list"
    train(study)
    eventually(lambda: asked()["trf"] == "set", seconds=10)
    study.file.write_text("[model")
    eventually(lambda: any("last read" in note for note in asked()["notes"]), seconds=10)
    assert asked()["trf"] == "set"
