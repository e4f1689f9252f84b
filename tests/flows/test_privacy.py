"""Users' names and pictures stay out of Prefect's database and out of alerts."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import cloudpickle
import pytest
from prefect import flow

from dynamictrf import StoppedError, UserError
from dynamictrf.flows.probe import probe
from dynamictrf.server.connecting import wait_for_records
from dynamictrf.server.launching import prefect_home
from dynamictrf.tasks.privacy import revealed
from dynamictrf.tasks.shards import run_shard
from tests.support.hook import serving_hook
from tests.support.prefect_records import artifacts, latest_run
from tests.support.provider import Answer
from tests.support.provider_errors import Http

LABEL = "![t](t.png)"


@pytest.fixture
def hook(prefect):
    with serving_hook() as hook:
        yield hook.save()


@pytest.fixture
def clinic(study, hook):
    """Own questions about a graph in which every name holds "Zyx"."""
    folder = study.file.parent
    edges = [f"Ann Zyx{n},treated for Zyx,Gout Zyx{n}" for n in range(10)]
    rows = [f"{LABEL},What is Ann Zyx{n} treated for?,Gout Zyx{n}" for n in range(10)]
    (folder / "kg.csv").write_text("\n".join(["head,relation,tail", *edges]))
    (folder / "q.csv").write_text("\n".join(["task,question,answer", *rows]))
    study.set(probe=None, evaluation=None)
    questions = {"file": "q.csv", "graph": "kg.csv"}
    return study.set(
        name="clinic",
        probe={"questions": questions, "trfs": ["dot", "triples"], "k": 1},
        model={"max_attempts": 1},
        alerts={"block": hook.block},
    )


@pytest.fixture
def tables_with():
    since = datetime.now(UTC)  # The task runs of an earlier test's killed process never end.

    def search(text):
        wait_for_records(timeout_s=20, since=since)
        with closing(sqlite3.connect(prefect_home() / "prefect.db")) as db:
            tables = [t for (t,) in db.execute("select name from sqlite_master where type='table'")]
            return [t for t in tables if text in str(db.execute(f'select * from "{t}"').fetchall())]

    return search


def test_a_whole_run_shows_no_name_and_no_picture_and_escapes_labels(
    clinic, provider, cli, tables_with
):
    provider.responder = lambda call: Answer("Gout Zyx1", 4)
    ran = cli("run", clinic.file)
    assert ran.status == 0, ran.err
    flows = ("rebuild", "train", "evaluate")
    shown = {k: v for flow in flows for k, v in artifacts(latest_run(flow, "clinic")).items()}
    pictures = [key for key, text in shown.items() if "base64" in text]
    unescaped = [key for key, text in shown.items() if LABEL in text]
    assert (tables_with("Zyx"), pictures, unescaped) == ([], [], [])
    assert {"clinic-probe-spend", "clinic-version", "clinic-verdict"} <= shown.keys()


@pytest.mark.parametrize("words", ["Invalid input", "Incorrect API key provided, invalid_api_key"])
@pytest.mark.slow
def test_a_providers_error_that_quotes_its_input_reaches_only_the_user(
    clinic, provider, cli, hook, tables_with, words
):
    provider.fault = lambda call: Http(400, {"error": {"message": f"{words}: Ann Zyx3"}})
    ran = cli("probe", clinic.set(probe={"trfs": ["triples"]}).file)
    assert ran.status and "Ann Zyx3" in ran.err
    tables, (alert,) = tables_with("Zyx"), hook.messages
    assert ("Zyx" in json.dumps(alert), tables) == (False, [])
    assert "HTTP 400" in alert["body"] and "Ann Zyx3" in cli("status", clinic.file).out


@pytest.mark.slow
def test_a_plugins_error_reaches_a_python_caller_but_not_a_calling_flow(clinic, hook, tables_with):
    plugin = 'def fail(graph):\n    raise KeyError(list(graph))\nTEXTS = {"mine": fail}'
    clinic.file.with_name("mine.py").write_text(plugin)
    experiment = clinic.set(plugins=["mine.py"], probe={"trfs": ["mine"]}).experiment
    with pytest.raises(UserError, match="Zyx"):
        probe(experiment)
    with pytest.raises(UserError, match="dynamictrf status"):
        flow(lambda: probe(experiment), name="users-own")()
    assert tables_with("Zyx") == [] and "Zyx" not in json.dumps(hook.messages)


def test_an_experiment_with_generated_graphs_shows_its_errors_in_full(study, provider, prefect):
    provider.fault = lambda call: Http(400, {"error": {"message": "Quux is no input"}})
    with pytest.raises(StoppedError, match="Quux"):
        probe(study.experiment)
    assert "Quux" in latest_run("probe", "acme").state.message


def test_a_shard_on_a_dask_worker_conceals_its_error_and_sends_the_full_one_back():
    def copied(value):
        return cloudpickle.loads(cloudpickle.dumps(value))

    with pytest.raises(RuntimeError, match="unexpected KeyError") as raised:
        copied(run_shard).fn(SimpleNamespace(run=lambda: {}["Ann Zyx"]))
    error = copied(raised.value)
    assert "Zyx" not in str(error) and "Zyx" in str(revealed(error))
