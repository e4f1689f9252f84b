"""The whole DAG through a real llama-server, which counts the tokens for itself."""

import asyncio
import json
import re
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import jsonschema
import pandas as pd
import pytest

from dynamictrf.grading import grade
from dynamictrf.grading.schemas import answer_schema
from dynamictrf.providers.base import Message
from dynamictrf.providers.opening import open_reasoner
from dynamictrf.stages.questions import probe_questions
from tests.support import llama_server
from tests.support.llama_server import LlamaServer
from tests.support.study import eventually
from tests.support.workload import Workload

pytestmark = pytest.mark.slow
FINISHED = re.compile(r"prompt eval time =.*?/ +(\d+) tokens.*\n +eval time =.*?/ +(\d+) tokens")


@pytest.fixture
def serve(study, tmp_path):
    if not (llama_server.is_prepared() or shutil.which("micromamba")):
        pytest.skip("llama-server is installed with micromamba, which is not on the PATH")
    llama_server.prepare()

    def serve(*options):
        server = LlamaServer(tmp_path / "llama.log", "--threads", 1, *options)
        model = {"name": "smolvlm", "base_url": f"{server.url}/v1", "max_tokens": 8}
        # Its own counts leave out what it finds in its prompt cache.
        study.set(model=model | {"extra": {"cache_prompt": False}}, probe={"k": 1})
        study.questions(nodes=[5, 7], per_task=2)
        study.set(evaluation={"questions": {"per_task": 1, "nodes": [5, 7]}})
        return server

    return serve


def stored(study):
    """The probe's replies and the evaluation's."""
    parts = study.file.parent.glob("**/replies/*/*.parquet")
    return pd.concat(map(pd.read_parquet, parts))


def counts(replies):
    written = replies["output_tokens"] + replies["reasoning_tokens"]
    return Counter(zip(replies["input_tokens"], written, strict=True))


def logged_counts(server):
    return Counter((int(a), int(b)) for a, b in FINISHED.findall(server.log.read_text()))


def metric(server, name):
    with urlopen(f"{server.url}/metrics") as response:
        return float(re.search(rf"^llamacpp:{name} (\S+)", response.read().decode(), re.M)[1])


def test_a_run_in_parallel_slots_counts_what_the_server_counts(serve, study, cli, prefect):
    with serve("--ctx-size", 4096, "--parallel", 2) as server:
        study.set(model={"concurrency": 2}, probe={"trfs": ["dot", "set"]})
        ran = cli("run", study.file)
        assert ran.status == 0, ran.err
        replies = stored(study)
        assert len(replies) == study.ws.spent().calls == 12
        assert replies["png_digest"].count() == 6
        assert eventually(lambda: counts(replies) == logged_counts(server))
        assert replies["input_tokens"].sum() == metric(server, "prompt_tokens_total")
        assert replies["output_tokens"].sum() == metric(server, "tokens_predicted_total")
        assert metric(server, "n_busy_slots_per_decode") > 1

        assert cli("run", study.file).status == 0
        assert counts(replies) == logged_counts(server)


def test_no_call_is_sent_on_a_connection_that_the_server_has_closed(serve, study):
    async def ask_without_a_pause():
        reasoner = open_reasoner(study.experiment.model)
        for _ in range(20):
            await reasoner.ask(Message("Hello"), 1)
        await reasoner.close()

    with serve("--ctx-size", 256) as server:
        study.set(model={"max_tokens": 2})
        asyncio.run(ask_without_a_pause())
        assert eventually(lambda: logged_counts(server).total() == 20)


def test_slots_that_overfill_their_shared_context_are_thinned_out(serve, study, cli, prefect):
    with serve("--ctx-size", 256, "--parallel", 4, "--kv-unified") as server:
        ran = cli("run", study.file)
        assert ran.status == 0, ran.err
        assert "Context size has been exceeded" in server.log.read_text()
        assert eventually(lambda: counts(stored(study)) == logged_counts(server))
        assert study.ws.spent().calls == len(stored(study)) == 12

        study.set(probe={"trfs": ["matrix"]}).questions(nodes=[20, 20], per_task=1)
        ran = cli("probe", study.file)
        assert (ran.status, "exceeds the available context size" in ran.err) == (3, True)
        assert study.ws.spent().calls == 12


def test_a_run_outlasts_a_restart_of_its_server(serve, study, cli, prefect):
    def restart():
        eventually(lambda: logged_counts(server).total() >= 3, seconds=600)
        server.kill()
        time.sleep(3)  # longer than max_attempts would last
        server.start()

    with serve("--ctx-size", 4096, "--parallel", 2) as server, ThreadPoolExecutor(1) as pool:
        study.set(model={"concurrency": 2, "max_attempts": 2})
        restarted = pool.submit(restart)
        ran = cli("run", study.file)
        assert ran.status == 0, ran.err
        assert restarted.done() and not restarted.exception()
        replies, spent = stored(study), study.ws.spent()
        assert len(replies) == len(replies.groupby(["request", "sample"])) == 12
        assert eventually(lambda: counts(replies) <= logged_counts(server))
        assert logged_counts(server).total() <= spent.calls <= 12 + 2
        assert metric(server, "prompt_tokens_total") > 0


@pytest.mark.parametrize("own", [False, True], ids=["built_in", "own"])
def test_the_server_follows_each_answer_schema(serve, study, own):
    with serve("--ctx-size", 4096, "--parallel", 4):
        if own:
            Workload(study, services=3).study.set(probe={"trfs": ["triples"]})
        else:
            tasks = ["cycle", "edge_count", "neighbors", "spanning_tree", "gnn"]
            study.questions(tasks=tasks, nodes=[4, 4], per_task=1).set(probe={"trfs": ["set"]})
        study.set(model={"structured": True, "max_tokens": 120, "temperature": 0}).buy()
    asked = {question.id: question for question in probe_questions(study.ws)}
    replies = study.replies()
    assert (replies["finish"] == "stop").any()
    for reply in replies.itertuples():
        question = asked[reply.question_id]
        result = grade(question, reply.text, finish=reply.finish)
        if reply.finish == "stop":
            jsonschema.validate(json.loads(reply.text), json.loads(answer_schema(question)))
            assert result.tagged
        else:
            assert reply.text.startswith("{") and result.outcome == "cut_off"
