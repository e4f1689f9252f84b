"""One server's replies are never another's."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from dynamictrf import ask
from dynamictrf.engine.client import Client
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.settings import load_experiment
from dynamictrf.stages.probing import probe_requests
from dynamictrf.storage.replies import SCHEMA
from tests.support.provider import Provider
from tests.support.skilled import answer_with, run
from tests.support.study import Study


@pytest.fixture
def elsewhere():
    with Provider(responder=lambda call: "<answer>no</answer>") as server:
        yield server


@pytest.fixture(autouse=True)
def few_calls(study, provider):
    provider.responder = lambda call: "<answer>yes</answer>"
    study.set(probe={"k": 1})


def said(study):
    return set(study.replies()["text"])


def follow(error, setting):
    """The value of the line that the message tells the user to add."""
    (line,) = [line for line in str(error).splitlines() if line.strip().startswith(setting)]
    return {setting: json.loads(line.partition("=")[2])}


def test_two_experiments_at_two_endpoints_each_get_their_own(study, elsewhere, tmp_path):
    other = Study(elsewhere, tmp_path, "other").set(probe={"k": 1})
    assert [study.buy(), other.buy(), study.buy(), other.buy()] == [8, 8, 0, 0]
    assert (said(study), said(other)) == ({"<answer>yes</answer>"}, {"<answer>no</answer>"})


def test_so_do_their_asks(study, elsewhere, tmp_path):
    other = Study(elsewhere, tmp_path, "other")
    (graph := tmp_path / "g.csv").write_text("from,to\na,b\nb,c\n")
    for cached in (False, True):
        answers = [ask(graph, "Is there a cycle?", s.file, trf="set") for s in (study, other)]
        assert [(a.correct, a.cached) for a in answers] == [(False, cached), (True, cached)]


@pytest.mark.usefixtures("brief_reports")
def test_compare_scores_each_endpoint_on_its_own_replies(study, elsewhere, tmp_path, cli):
    other = Study(elsewhere, tmp_path, "other").set(probe={"k": 1})
    run(answer_with(study, set=(1, 9), list=(1, 9)))
    run(answer_with(other, set=(0, 9), list=(0, 9)))
    found = json.loads(cli("compare", study.file, other.file, "--json").out)
    assert [found["overall"]["accuracy"][side]["value"] for side in "ab"] == [1, 0]


def test_setting_replies_aside_leaves_another_endpoints(study, elsewhere, tmp_path, cli):
    other = Study(elsewhere, tmp_path, "other").set(probe={"k": 1})
    study.buy(), other.buy()
    assert "Set aside 4 replies" in cli("set-aside", other.file, "--trf", "set").out
    assert (study.buy(), other.buy()) == (0, 4)


@pytest.mark.parametrize(("answer", "bought"), [("same_model_at", 0), ("revision", 8)])
def test_a_changed_endpoint_stops_until_the_file_says_which_model_it_is(
    study, elsewhere, answer, bought
):
    study.buy()
    study.provider = elsewhere
    with pytest.raises(UserError, match="endpoint of acme has changed") as stop:
        study.speak("openai").buy()
    assert not elsewhere.calls
    assert study.set(model=follow(stop.value, answer)).buy() == bought


def test_saying_that_two_addresses_are_one_model_vouches_for_no_third(study, provider, elsewhere):
    study.buy()
    both = [provider.url + "/v1", elsewhere.url + "/v1"]
    study.set(model={"same_model_at": both, "base_url": elsewhere.url + "/openai/v1"})
    with pytest.raises(UserError, match="has changed"):
        study.buy()


def test_an_address_that_never_answered_can_be_corrected(study, provider, elsewhere):
    elsewhere.fault = lambda call: "unknown_model"
    with pytest.raises(UserError, match="does not serve"):
        study.set(model=elsewhere.settings()).buy()
    assert study.speak("openai").buy() == 8


@pytest.mark.parametrize(
    "spelling",
    [
        "http://localhost:{}/v1/",
        "HTTP://LocalHost.:{}//v1",
        "http://[::1]:{}/x/../v1",
        "http://0.0.0.0:{}",
    ],
)
def test_another_spelling_is_the_same_endpoint(study, provider, spelling):
    study.buy()
    ws = study.set(model={"base_url": spelling.format(provider.url.rpartition(":")[2])}).ws
    assert ws.missing(probe_requests(ws)) == []


def as_released(store, change):
    """Rewrite the replies, and drop the records that the release did not keep."""
    for part in store.glob("replies/*/*.parquet"):
        rows = change(pd.read_parquet(part))
        rows.to_parquet(part, index=False, schema=SCHEMA)
    for record in store.glob("experiments/*/endpoints.json"):
        record.unlink()


def test_an_older_experiment_keeps_all_that_it_bought_from_two_endpoints(study, tmp_path):
    study.buy()
    old = "http://old.example/v1"
    as_released(
        tmp_path / "store",
        lambda rows: rows.assign(endpoint=rows["endpoint"].mask(rows["trf"] == "set", old)),
    )
    assert study.buy() == 0


def test_older_experiments_whose_replies_were_mixed_each_keep_their_own(study, elsewhere, tmp_path):
    other = Study(elsewhere, tmp_path, "other").set(probe={"k": 1, "trfs": ["matrix"]})
    study.buy(), other.buy()
    as_released(tmp_path / "store", lambda rows: rows)
    assert (study.buy(), other.buy()) == (0, 0)
    assert other.set(probe={"trfs": ["set", "matrix"]}).buy() == 4
    assert said(other) == {"<answer>no</answer>"}


def test_a_released_store_notices_a_changed_endpoint(tmp_path, elsewhere):
    shutil.copytree(Path(__file__).parents[1] / "storage/pictures-2", tmp_path, dirs_exist_ok=True)
    experiment = load_experiment(tmp_path / "own.toml")
    model = experiment.model.model_copy(update={"base_url": elsewhere.url})
    ws = Workspace(experiment.model_copy(update={"model": model}))
    with pytest.raises(UserError, match="has changed"):
        ws.missing(probe_requests(ws))


def test_a_variable_that_names_another_server_gets_no_cached_replies(study, tmp_path, monkeypatch):
    study.buy()
    official = "https://api.openai.com/v1"
    as_released(tmp_path / "store", lambda rows: rows.assign(endpoint=official))
    study.set(model={"base_url": None})
    monkeypatch.setenv("OPENAI_BASE_URL", "https://API.openai.com:443/v1/")
    assert len(study.replies()) == 8
    monkeypatch.setenv("OPENAI_BASE_URL", study.provider.url)
    with pytest.raises(UserError, match="OPENAI_BASE_URL is set"):
        study.replies()


BILLING = [
    {"service_tier": "flex"},
    {"cache_control": {"type": "ephemeral"}},
    {"prompt_cache_options": {"mode": "explicit"}, "prompt_cache_key": "a"},
]


@pytest.mark.parametrize("extra", BILLING)
def test_a_field_that_changes_only_the_bill_buys_nothing_again(study, extra):
    study.set(model={"extra": {"top_k": 5}}).buy()
    assert study.set(model={"extra": {"top_k": 5} | extra}).buy() == 0


def test_replies_that_were_keyed_with_such_a_field_still_hit(study, tmp_path):
    (tmp_path / "store/replies/loopback-vlm-b162da1a4f5e").mkdir(parents=True)  # its older name
    assert study.set(model={"extra": BILLING[0]}).buy() == 8
    assert study.ws.identity["extra"] == BILLING[0]
    assert [study.set(model={"extra": extra}).buy() for extra in (*BILLING, {})] == [0] * 4


def load(provider, owner, weights):
    listed = {"id": "loopback-vlm", "owned_by": owner, "root": weights, "meta": {"size": 1000}}
    provider.pages = {"/v1/models": {"data": [listed]}, "/props": {"model_path": weights}}
    if owner == "library":  # Ollama
        listed["id"] += ":latest"
        provider.pages["/api/tags"] = {"models": [{"name": listed["id"], "digest": weights[-5:]}]}
    elif owner == "openai":  # LiteLLM
        route = {"model_name": "loopback-vlm", "litellm_params": {"model": weights}}
        provider.pages["/model/info"] = {"data": [route]}


@pytest.mark.parametrize("owner", ["llamacpp", "vllm", "library", "openai"])
def test_other_weights_under_one_name_get_no_replies_of_the_old(study, provider, tmp_path, owner):
    (graph := tmp_path / "g.csv").write_text("from,to\na,b\nb,c\n")
    load(provider, owner, "/models/small")
    study.set(model={"temperature": 0}).buy()
    ask(graph, "Is there a cycle?", study.file)
    load(provider, owner, "/models/large")
    other = Study(provider, tmp_path, "other").set(probe={"k": 1}, model={"temperature": 0})
    for command in (
        lambda: ask(graph, "Is there a cycle?", other.file),
        lambda: ask(graph, "Can a reach c?", study.file),
        lambda: Client(other.ws).locked_purchase(probe_requests(other.ws), "probe").__enter__(),
    ):
        with pytest.raises(UserError, match=r'(?s)large.*came from.*small.*revision = "2"'):
            command()
    assert len(provider.calls) == 9
    assert other.set(model={"revision": "2"}).buy() == 8
    load(provider, owner, "/models/small")
    assert not ask(graph, "Can a reach c?", study.file).cached
