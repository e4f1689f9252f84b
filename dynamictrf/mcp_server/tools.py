"""The MCP tools. Their docstrings and descriptions are what an agent reads."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import BaseModel, BeforeValidator, Field

from dynamictrf.errors import ExpectedError
from dynamictrf.graph.parsed_queries import WrittenQuery
from dynamictrf.mcp_server.service import QueryAnswer, Service

MOST_QUESTION_CHARACTERS, MOST_TOKENS = 4000, 25_000

QuestionText = Annotated[
    str, Field(max_length=MOST_QUESTION_CHARACTERS, description="A question, in plain words")
]
Budget = Annotated[
    int | None,
    Field(le=MOST_TOKENS, strict=True, description="The most tokens that the text may have"),
    # JSON Schema counts 500.0 as an integer, and clients that have only floats send it.
    BeforeValidator(lambda n: int(n) if isinstance(n, float) and n.is_integer() else n),
]
_READ_ONLY = ToolAnnotations(
    read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
)


class ToolContext(BaseModel):
    """A context without its `triples`, which would cost an agent the text's tokens twice."""

    text: str
    tokens: int
    trf: str
    about: list[str] = Field(description="The nodes that the question was linked to")
    complete: bool = Field(description="False if edges that it may need were left out")
    answer: list[str] | None = Field(description="The answer, if it is known without a model")
    notes: list[str]


def mcp_server(service: Service) -> MCPServer:
    """Return a server with the tools `context`, `schema` and `query`."""

    def context(
        question: QuestionText, max_tokens: Budget = None
    ) -> Annotated[CallToolResult, ToolContext]:
        """Return the facts in the graph that a question needs, as text. Try this first.

        Name the things that the question is about. For a count, or a list too long for the text,
        use `query`.
        """
        with _reporting():
            found = service.context(question, max_tokens)
        return CallToolResult(
            content=[TextContent(type="text", text=found.text)],
            structured_content=ToolContext(**vars(found)).model_dump(),
        )

    def schema(question: QuestionText = "") -> str:
        """List the graph's relations and attributes, with examples. Read this before `query`.

        If the graph has very many relations, those that suit the question are listed.
        """
        with _reporting():
            return service.schema(question)

    def query(query: WrittenQuery) -> QueryAnswer:
        """Find nodes exactly, in the whole graph: start at some, take steps, then list or count.

        For example, the directors of an actor's films are {"start": ["Tom Hanks"], "steps":
        [{"follow": "~starred_actors"}, {"follow": "directed_by"}]}. A long list is cut, and then
        `complete` is false.
        """
        with _reporting():
            return service.query(query.model_dump_json(by_alias=True))

    server: MCPServer = MCPServer("dynamictrf", version=version("dynamictrf"), log_level="WARNING")
    for tool in (context, schema, query):
        server.add_tool(
            tool,
            description=inspect.getdoc(tool),
            annotations=_READ_ONLY,
            structured_output=tool is not schema,
        )
    return server


@contextmanager
def _reporting() -> Iterator[None]:
    """Pass an expected error's message to the agent. The SDK hides that of any other."""
    try:
        yield
    except ExpectedError as error:
        raise ToolError(str(error)) from None
