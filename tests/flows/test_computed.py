"""The calls that follow a failed query, in a whole run."""

import json

import pandas as pd
import pytest

from tests.support.estate import Estate, asks_for_a_query, query
from tests.support.study import PRICES

pytestmark = pytest.mark.usefixtures("prefect", "brief_reports")

COUNT = "How many services does Team 20 own?"


@pytest.fixture
def estate(study, shared_selectors):
    return Estate(study.set(model=PRICES | {"max_calls": 5000}))


def test_every_call_of_a_failed_query_is_capped_and_counted_toward_its_route(estate, cli, provider):
    estate.first_tries = estate.second_tries = query(["Team 1"], "~owns")
    estate.rows = estate.rows[-24:]
    estate.save()
    estate.study.set(probe={"trfs": ["triples", "query"]}, model={"max_calls": 40})

    assert cli("run", estate.study.file).status != 0
    assert len(provider.calls) <= 40

    cli("run", estate.study.set(model={"max_calls": 500}).file)
    assert sum(map(asks_for_a_query, provider.calls)) == 2 * 24 and len(provider.calls) == 3 * 24
    assert estate.shares().loc[("query", "overall"), ["answered", "calls"]].tolist() == [0, 3]
    costs = pd.read_parquet(estate.reported("tables/cost.parquet")).set_index("method")
    assert costs["output_tokens"][["triples", "query"]].tolist() == [5, 65]
    assert list(json.loads(estate.reported("verdict.json").read_text())["misses"]) == [
        "answer not shown"
    ]


@pytest.mark.slow
def test_the_adaptive_plan_keeps_second_tries_within_its_calls(estate, cli, provider):
    estate.first_tries = query(["Team 1"], "~owns")
    estate.study.set(probe={"plan": "adaptive", "calls": 150}, evaluation={"mode": "routed"})
    cli("probe", estate.study.file)
    assert 0 < len(provider.calls) <= 150

    cli("run", estate.study.file)
    assert estate.shares()["answered"]["direct", "owner"] == 1
    assert (estate.ask(COUNT).answer, estate.ask(COUNT).model_calls) == ("32", 2)
