"""The cap holds at a server that bills more input than the prompt has."""

import pytest

from dynamictrf import ask_many
from dynamictrf.errors import CapError
from tests.support.provider import Answer
from tests.support.study import PRICES


@pytest.fixture
def gateway(study, provider):
    """It adds 30,000 tokens to each prompt, which cost $0.06, and answers slowly."""
    provider.latency_s = 0.05
    provider.responder = lambda call: Answer("yes", input_tokens=30_000 + len(call.text) // 4)
    study.questions(per_task=8).set(probe={"k": 1})
    return study.set(model={**PRICES, "budget_usd": 0.5, "concurrency": 16})


@pytest.mark.parametrize(
    ("dialect", "more"), [("openai", {}), ("openai", {"stream": False}), ("anthropic", {})]
)
def test_a_run_stops_within_the_cap_and_so_does_the_next(gateway, provider, dialect, more):
    for _ in range(2):
        with pytest.raises(CapError):
            gateway.speak(dialect, **more).buy()
    assert 0.35 < provider.spent(2.0, 10.0) <= 0.5


def test_many_asks_stop_within_the_cap(gateway, provider):
    rows = [(f"n{n}", f"n{n + 1}") for n in range(30)]
    graph = gateway.file.with_name("g.csv")
    graph.write_text("from,to\n" + "".join(f"{a},{b}\n" for a, b in rows))
    answers = ask_many(graph, [f"Is there a path from n0 to {b}?" for _, b in rows], gateway.file)
    assert "budget_usd" in answers[-1].error
    assert 0.35 < provider.spent(2.0, 10.0) <= 0.5


def test_a_budget_that_is_set_later_measures_the_server_first(gateway, provider):
    assert gateway.questions(per_task=1).set(model={"budget_usd": None}).buy() == 4
    with pytest.raises(CapError):
        gateway.questions(per_task=10).set(model={"budget_usd": 0.5}).buy()
    assert provider.spent(2.0, 10.0) <= 0.5


def test_after_its_first_reply_a_server_gets_calls_at_once(gateway, provider):
    provider.responder, provider.latency_s = lambda call: "yes", 0.3
    assert gateway.buy() == 32
    assert provider.peak_in_flight > 8


def test_calls_that_were_lost_before_the_first_reply_count_with_what_it_shows(gateway, provider):
    provider.fault = lambda call: "drop" if call.number < 4 else None
    with pytest.raises(CapError):
        gateway.buy()
    assert provider.spent(2.0, 10.0) <= 0.5
    assert gateway.ws.spent().usd == pytest.approx(provider.spent(2.0, 10.0), abs=0.005)


def test_replies_that_are_unfit_to_keep_show_what_it_adds_too(gateway, provider):
    provider.fault = lambda call: "interrupted"
    with pytest.raises(CapError):
        gateway.buy()
    assert 0.35 < provider.spent(2.0, 10.0) <= 0.5


def test_a_first_picture_goes_alone_where_only_unbudgeted_text_was_bought(gateway, provider):
    assert gateway.questions(per_task=1).set(model={"budget_usd": None}).buy() == 4
    gateway.set(model={"budget_usd": 0.5, "max_image_tokens": 1000}, probe={"k": 8})
    with pytest.raises(CapError):
        gateway.set(probe={"trfs": ["dot"]}).buy()
    assert provider.spent(2.0, 10.0) <= 0.5
