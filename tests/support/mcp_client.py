"""The MCP SDK's own client, against a server of the `films` graph."""

import asyncio

from mcp import Client


def check_tools(server):
    """List and call every tool."""

    async def check():
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["context", "schema", "query"]
            assert all(tool.annotations.read_only_hint for tool in tools)
            found = await client.call_tool("context", {"question": "Who directed Alien?"})
            assert "Ridley Scott" in found.content[0].text
            assert '"has_genre"' in (await client.call_tool("schema", {})).content[0].text
            steps = [{"follow": "directed_by"}, {"where": "name", "is": "!=", "value": "Alien"}]
            ran = await client.call_tool("query", {"query": {"start": ["Alien"], "steps": steps}})
            assert ran.structured_content["answer"] == ["Ridley Scott"]

    asyncio.run(check())
