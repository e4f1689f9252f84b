import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

import dynamictrf
from dynamictrf.mcp_server.service import MOST_NAMES, Served, Service
from dynamictrf.mcp_server.tools import mcp_server
from tests.support.mcp_client import check_tools

ALIEN = {"question": "Who directed Alien?"}


def call(server, *calls):
    async def calling():
        async with Client(server) as client:
            return [await client.call_tool(*one) for one in calls]

    return asyncio.run(calling())


def serving(graph):
    return mcp_server(Service(Served(graph, None, None, {})))


def test_the_sdks_client_lists_and_calls_the_tools_over_stdio(films):
    arguments = ["-m", "dynamictrf", "mcp", str(films)]
    check_tools(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)))


def test_the_tool_gives_what_python_gives(films):
    [result] = call(serving(films), ("context", {"question": "Any drama?", "max_tokens": 200}))
    found = dynamictrf.context(films, "Any drama?", max_tokens=200)
    assert result.content[0].text == result.structured_content["text"] == found.text
    assert result.structured_content["complete"] is False


def test_a_long_list_is_cut_and_counted(films):
    query = {"start": ["drama"], "steps": [{"follow": "~has_genre"}]}
    calls = [("query", {"query": query | {"result": result}}) for result in ("list", "count")]
    found, counted = (result.structured_content for result in call(serving(films), *calls))
    assert (len(found["answer"]), found["count"], found["complete"]) == (MOST_NAMES, 300, False)
    assert counted["answer"] == ["300"]


def test_bad_arguments_get_their_cause_and_the_server_goes_on(films):
    bad = {
        "empty": ("context", {"question": " "}),
        "too small": ("context", ALIEN | {"max_tokens": 3}),
        "25000": ("context", ALIEN | {"max_tokens": 10**9}),
        "at most 4000 characters": ("context", {"question": "Alien " * 9000}),
        "Did you mean 'Alien'": ("query", {"query": {"start": ["Alian"], "steps": []}}),
        "Unknown relation": ("query", {"query": {"start": [], "steps": [{"follow": "DROP"}]}}),
        "steps": ("query", {"query": {"start": ["Alien"]}}),
    }
    *refused, good = call(serving(films), *bad.values(), ("context", ALIEN))
    for cause, result in zip(bad, refused, strict=True):
        assert result.is_error and cause in result.content[0].text[:1000]
    assert "Ridley Scott" in good.content[0].text


def test_a_vanished_graph_is_still_served_and_every_tool_says_so(films):
    server = serving(films)
    films.unlink()
    query = {"start": ["Alien"], "steps": [{"follow": "directed_by"}]}
    for result in call(server, ("context", ALIEN), ("schema", {}), ("query", {"query": query})):
        assert not result.is_error
        assert "No such file" in str(result.structured_content or result.content[0].text)
