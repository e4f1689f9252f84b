"""The cap holds through renamed files, late prices and dear calls."""

import asyncio
import json
import shutil
from contextlib import suppress
from pathlib import Path

import networkx as nx
import pytest

from dynamictrf import ask_many
from dynamictrf.engine.client import Client
from dynamictrf.engine.purchase import Purchase
from dynamictrf.errors import CapError, UserError
from dynamictrf.settings import load_experiment
from dynamictrf.stages.probing import probe_requests
from tests.support.provider import Answer, Stream
from tests.support.study import PRICES, Study


@pytest.fixture(autouse=True)
def few_calls(study):
    study.set(probe={"k": 1})


def buy_to_the_cap(study):
    with pytest.raises(CapError):
        study.buy()


@pytest.mark.parametrize("change", [shutil.move, shutil.copy])
@pytest.mark.parametrize("released", [False, True])
def test_a_file_with_no_name_keeps_its_cap_when_renamed_or_copied(
    study, provider, tmp_path, cli, change, released
):
    buy_to_the_cap(study.set(model={"max_calls": 3}))
    if released:
        (tmp_path / "store/experiments/acme/endpoints.json").unlink()
    for name in ("v2.toml", "v3.toml"):
        study.file = change(study.file, tmp_path / name)
        buy_to_the_cap(study)
    assert len(provider.calls) == 3
    assert "3 calls of 3" in cli("status", study.file).out
    buy_to_the_cap(study.set(model={"max_calls": 5}))
    study.file = tmp_path / "acme.toml"
    buy_to_the_cap(study.set())
    assert len(provider.calls) == 5


def test_a_file_that_is_renamed_and_edited_keeps_its_cap(study, provider, tmp_path):
    buy_to_the_cap(study.set(model={"max_calls": 3}))
    study.file = study.file.rename(tmp_path / "v2.toml")
    buy_to_the_cap(study.questions(seed=7).set(model={"temperature": 0.1}))
    assert len(provider.calls) == 3


@pytest.mark.parametrize(
    "own", [{"name": "other"}, {"model": {"name": "m2"}}, {"probe": {"questions": {"seed": 9}}}]
)
def test_another_experiment_has_a_cap_of_its_own(study, provider, tmp_path, own):
    buy_to_the_cap(study.set(model={"max_calls": 3}))
    buy_to_the_cap(Study(provider, tmp_path, "other").set(model={"max_calls": 3}).set(**own))
    assert len(provider.calls) == 6
    assert study.ws.spent().calls == 3


@pytest.fixture
def first(study, provider, cli, tmp_path):
    """The file that `init` writes, with a cap of three calls that is used up."""
    study.file = tmp_path / "first.toml"
    cli("init", study.file, "--model", "m1", "--base-url", f"{provider.url}/v1")
    text = study.file.read_text().replace("# max_calls = 40000", "max_calls = 3")
    study.file.write_text(text)
    ask_to_the_cap(study.file)
    return study.file


def ask_to_the_cap(file):
    ask_many(nx.path_graph(7), [f"Is there a path from 0 to {n}?" for n in range(1, 7)], file)


def test_the_file_that_init_writes_keeps_its_cap_when_renamed(first, provider):
    ask_to_the_cap(first.rename(first.with_name("renamed.toml")))
    assert len(provider.calls) == 3


def test_a_copy_of_that_file_with_another_model_is_another_experiment(first, provider):
    (copy := first.with_name("new.toml")).write_text(first.read_text().replace('"m1"', '"m2"'))
    ask_to_the_cap(copy)
    assert [call.model for call in provider.calls] == ["m1"] * 3 + ["m2"] * 3
    assert (load_experiment(first).name, load_experiment(copy).name) == ("first", "new")


def test_a_file_that_moves_without_its_store_is_stopped(study, tmp_path):
    study.buy()
    (tmp_path / "configs").mkdir()
    study.file = study.file.rename(tmp_path / "configs/acme.toml")
    with pytest.raises(UserError, match="moved away from its store"):
        study.buy()
    assert study.set(store="../store").buy() == 0


@pytest.mark.parametrize("change", ["none", "renamed", "edited", "to another store"])
def test_a_file_that_moves_to_any_folder_is_stopped(study, provider, tmp_path_factory, change):
    buy_to_the_cap(study.set(model={"max_calls": 3}))
    folder = tmp_path_factory.mktemp("elsewhere")
    if change == "to another store":
        Study(provider, folder, "other").set(model={"name": "m2"}, probe={"k": 1}).buy()
    study.file = study.file.rename(folder / ("new.toml" if change == "renamed" else "acme.toml"))
    if change == "edited":
        study.set(probe={"k": 2})
    for _ in range(2):
        with pytest.raises(UserError, match="moved away from its store") as stop:
            study.buy()
    Path(str(stop.value).rpartition("empty folder ")[2].removesuffix(".")).mkdir()
    buy_to_the_cap(study)
    assert sum(call.model != "m2" for call in provider.calls) == 6


def test_a_file_may_move_with_its_store_or_be_copied_elsewhere(study, tmp_path_factory):
    study.buy()
    moved, copied = (tmp_path_factory.mktemp(name) for name in ("moved", "copied"))
    study.file.with_name("store").rename(moved / "store")
    study.file = study.file.rename(moved / "acme.toml")
    assert study.buy() == 0
    study.file = Path(shutil.copy2(study.file, copied))
    assert study.buy() == 8


@pytest.mark.parametrize("then", [{}, {"revision": "2"}, {"name": "m2"}])
def test_calls_bought_before_prices_were_set_count_once_they_are(study, provider, cli, then):
    provider.responder = lambda call: Answer("yes", output_tokens=200)
    study.buy()
    cli("set-aside", study.file, "--trf", "set")
    study.questions(per_task=20).set(model={**PRICES, "budget_usd": 0.03} | then)
    buy_to_the_cap(study)
    assert 0.025 < provider.spent(2.0, 10.0) <= 0.03
    spent = json.loads(cli("status", study.file, "--json").out)["spent"]
    assert (spent["usd"], spent["unpriced_calls"]) == (pytest.approx(provider.spent(2, 10)), 0)


def test_an_unpriced_call_that_left_no_reply_counts_at_its_worst(study, provider):
    provider.fault = lambda call: "drop" if call.number == 0 else None
    with suppress(CapError):
        study.set(model={"max_calls": 1, "max_attempts": 1}).buy()
    assert study.set(model=PRICES).ws.spent().usd >= 200 * 10 / 1e6


def test_the_cap_holds_where_a_picture_costs_25_500_tokens(study, provider):
    provider.latency_s = 0.3
    provider.responder = lambda call: Answer("yes", input_tokens=25_600)
    study.set(model={**PRICES, "budget_usd": 0.2, "concurrency": 16})
    questions = [f"Is there a path from 0 to {n}?" for n in range(1, 9)]
    ask_many(nx.path_graph(9), questions, study.file, trf="dot")
    assert 0.1 < provider.spent(2.0, 10.0) <= 0.2


def test_a_picture_whose_worst_case_passes_the_budget_waits_for_the_users_word(study, provider):
    study.set(probe={"trfs": ["dot"]}, model={**PRICES, "budget_usd": 0.05})
    with pytest.raises(CapError, match="max_image_tokens"):
        study.buy()
    assert not provider.calls
    assert study.set(model={"max_image_tokens": 1000}).buy() == 4


def test_the_ledger_counts_a_long_prompt_at_its_own_price(study, provider):
    provider.responder = lambda call: Answer("yes", input_tokens=120_000, output_tokens=10)
    study.speak("anthropic", name="claude-haiku-5-5", price_in=0.1, price_out=0.5).buy()
    assert study.ws.spent().usd == pytest.approx(provider.spent(0.5, 2.5))


def test_a_system_prompt_in_extra_is_within_the_worst_case(study, provider):
    provider.responder = lambda call: Answer("yes", input_tokens=10_000)
    study.speak("anthropic", **PRICES, budget_usd=0.1, extra={"system": "0 " * 5000})
    buy_to_the_cap(study.set(model={"concurrency": 16}))
    assert 0.05 < provider.spent(2.0, 10.0) <= 0.1


@pytest.mark.parametrize(("k", "cached"), [(1, False), (2, True)])
def test_claude_is_asked_to_cache_only_a_prompt_that_is_sent_again(study, provider, k, cached):
    study.speak("anthropic").questions(per_task=1).set(probe={"trfs": ["dot"], "k": k}).buy()
    assert {"cache_control" in call.parts[-1] for call in provider.calls} == {cached}


def test_a_server_that_ignores_max_tokens_is_found_out_by_its_first_reply(study, provider):
    provider.cap_fields, provider.writing_s = (), 0.2
    provider.responder = lambda call: Answer("yes", output_tokens=2000)
    buy_to_the_cap(study.set(model={**PRICES, "budget_usd": 0.05, "concurrency": 16}))
    assert 0.02 < provider.spent(2.0, 10.0) <= 0.05


def test_the_cap_holds_while_such_a_servers_replies_grow(study, provider):
    provider.cap_fields = ()
    provider.latency_s = lambda call: 1.3 if call.number == 0 else 0.05
    provider.responder = lambda call: Answer("yes", output_tokens=3000 if call.number else 1000)
    study.questions(per_task=10).set(model={**PRICES, "budget_usd": 0.2, "concurrency": 16})
    buy_to_the_cap(study)
    assert 0.1 < provider.spent(2.0, 10.0) <= 0.2


EVENTS = {
    "content": ("openai", lambda text: {"choices": [{"delta": {"content": text}}]}),
    "reasoning": ("openai", lambda text: {"choices": [{"delta": {"reasoning": text}}]}),
    "thinking": ("anthropic", lambda text: {"type": "delta", "delta": {"thinking": text}}),
    "parts": ("gemini", lambda text: {"candidates": [{"content": {"parts": [{"text": text}]}}]}),
}
BUDGET = 0.016


def never_end(study, provider, first, field, burst):
    """Make the replies after the `first` endless: `burst` tokens, and then a hundred a second.

    Return a function that gives the server's whole bill.
    """
    dialect, event = EVENTS[field]
    streams = []

    def fault(call):
        if call.number >= first:
            streams.append(Stream([event(" up" * burst), *[event(" up")] * 3000], seconds=30))
            return streams[-1]

    def bill():
        written = sum(burst + len(stream.sent) - 1 for stream in streams)
        return provider.spent(2, 10) + (len(streams) * 100 * 2 + written * 10) / 1e6

    provider.fault = fault
    study.speak(dialect, **PRICES, budget_usd=BUDGET, concurrency=4)
    return bill


@pytest.mark.parametrize(
    ("first", "field", "burst"), [(0, "content", 1250), *((4, field, 210) for field in EVENTS)]
)
def test_replies_that_never_end_are_broken_off_within_the_cap(study, provider, first, field, burst):
    bill = never_end(study, provider, first, field, burst)
    with pytest.raises(CapError, match="ignores max_tokens = 200"):
        study.buy()
    calls = len(provider.calls)
    buy_to_the_cap(study)
    assert len(provider.calls) == calls and (first or calls == 1)
    assert 0.6 * BUDGET < bill() <= study.ws.spent().usd <= BUDGET


def test_shards_side_by_side_share_the_budget_for_replies_that_never_end(study, provider):
    bill = never_end(study.set(probe={"shard_size": 1}), provider, 4, "content", 210)
    client, purchase = Client(study.ws), Purchase(study.ws, probe_requests(study.ws), "probe")
    with pytest.raises(CapError):
        asyncio.run(client.buy(purchase, client.workers(4)))
    assert len(provider.calls) > 5 and bill() <= study.ws.spent().usd <= BUDGET


def test_a_long_reply_that_the_budget_covers_is_kept_at_its_real_cost(study, provider):
    provider.cap_fields, provider.writing_s = (), 0.2
    provider.responder = lambda call: Answer("yes " * 400, output_tokens=400)
    assert study.set(model={**PRICES, "budget_usd": 0.2}).buy() == 8
    assert study.ws.spent().usd == pytest.approx(provider.spent(2.0, 10.0))


def test_a_server_that_ignores_stream_options_costs_one_call_once(study, provider):
    provider.streams = "uncounted"
    first = study.set(model={"concurrency": 16}).buy()
    assert (first, study.set(name="other", probe={"k": 2}).buy()) == (8 + 1, 8)
