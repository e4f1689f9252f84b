import asyncio

import pytest

from dynamictrf.providers.base import CallError, Message
from dynamictrf.providers.opening import open_reasoner
from dynamictrf.settings.model import Model


class Api:
    """One provider's real SDK, pointed at the loopback server."""

    def __init__(self, server, kind):
        self.server, self.kind = server, kind

    def ask(self, text="Is there a cycle?", png=None, *, key=None, **settings):
        (outcome,) = self.ask_in_turn(1, text, png, key=key, **settings)
        if isinstance(outcome, CallError):
            raise outcome
        return outcome

    def ask_in_turn(
        self, times, text="Is there a cycle?", png=None, *, key=None, schema=None, **settings
    ):
        """Each call's reply or error, all through one reasoner."""

        async def ask():
            reasoner = open_reasoner(Model(**self.server.settings(self.kind, **settings)), key)
            outcomes = []
            try:
                for _ in range(times):
                    try:
                        outcomes += await reasoner.ask(Message(text, png, schema), 1)
                    except CallError as error:
                        outcomes.append(error)
            finally:
                await reasoner.close()
            return outcomes

        return asyncio.run(ask())

    def ask_at_once(self, messages, facts=None, **settings):
        """Each call's reply or error, with all of them in flight together."""

        async def ask():
            model = Model(**self.server.settings(self.kind, **settings))
            reasoner = open_reasoner(model, facts=facts)
            try:
                calls = (reasoner.ask(message, 1) for message in messages)
                return await asyncio.gather(*calls, return_exceptions=True)
            finally:
                await reasoner.close()

        return [each if isinstance(each, Exception) else each[0] for each in asyncio.run(ask())]

    def failure(self, *arguments, **settings):
        with pytest.raises(CallError) as raised:
            self.ask(*arguments, **settings)
        return raised.value

    def answering(self, answer):
        self.server.fault = lambda call: answer
        return self


@pytest.fixture
def server(provider):
    return provider


@pytest.fixture(params=["openai", "gemini", "anthropic"])
def api(request, server):
    return Api(server, request.param)


@pytest.fixture
def openai(server):
    return Api(server, "openai")


@pytest.fixture
def gemini(server):
    return Api(server, "gemini")


@pytest.fixture
def anthropic(server):
    return Api(server, "anthropic")


@pytest.fixture
def vertex(server):
    return Api(server, "vertex")
