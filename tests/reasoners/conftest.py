import asyncio

import pytest

from dynamictrf.reasoners.base import Message
from dynamictrf.reasoners.providers import open_reasoner
from dynamictrf.settings.model import Model


class Api:
    """One provider's real SDK, pointed at the loopback server."""

    def __init__(self, server, kind):
        self.server, self.kind = server, kind

    def ask(self, text="Is there a cycle?", png=None, *, key=None, **settings):
        async def ask():
            reasoner = open_reasoner(Model(**self.server.settings(self.kind, **settings)), key)
            try:
                return await reasoner.ask(Message(text, png), 1)
            finally:
                await reasoner.close()

        (reply,) = asyncio.run(ask())
        return reply

    def answering(self, answer):
        self.server.fault = lambda call: answer
        return self


@pytest.fixture
def server(provider):
    return provider


@pytest.fixture(params=["openai", "gemini"])
def api(request, server):
    return Api(server, request.param)


@pytest.fixture
def openai(server):
    return Api(server, "openai")


@pytest.fixture
def gemini(server):
    return Api(server, "gemini")
