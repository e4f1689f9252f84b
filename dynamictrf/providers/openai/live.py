"""Live calls to OpenAI and compatible servers."""

from contextlib import suppress
from functools import partial
from typing import Any, cast

import aiohttp
import httpx2
import openai
from multidict import CIMultiDict
from yarl import URL

from dynamictrf.console import notice
from dynamictrf.providers.base import (
    CallError,
    Document,
    Fault,
    Message,
    Reply,
    count,
    parse,
    table,
    tables,
)
from dynamictrf.providers.failures import UncountedError, retry_after
from dynamictrf.providers.openai.wire import (
    classified,
    http_client,
    joined,
    open_client,
    read_reply,
    rejection,
    request_body,
)
from dynamictrf.providers.opening import Key, endpoint, is_official
from dynamictrf.providers.streaming import (
    Bodies,
    Heard,
    StreamingReasoner,
    events,
    receive,
)
from dynamictrf.providers.tokens import left_by_cut, prompt_was_cut
from dynamictrf.settings.model import Model

_STREAMING = b'"stream":true,"stream_options":{"include_usage":true}'
_MOST_CHARACTERS_A_TOKEN = 7


class _Sender:
    """Posts with the SDK's headers, proxy and certificates, straight through its aiohttp session.

    The SDK's own layers around that session take more CPU than all the rest of a call.
    """

    def __init__(self, url: str, client: openai.AsyncOpenAI, http: httpx2.AsyncClient) -> None:
        self._transport = cast(Any, http._transport_for_url(httpx2.URL(url)))
        self._session: aiohttp.ClientSession = self._transport.get_client()
        self._retired: list[aiohttp.ClientSession] = []
        self._url, self._headers = URL(url), CIMultiDict[str]()
        for name, value in client.default_headers.items():
            self._headers.popall(name, None)
            if isinstance(value, str):
                self._headers[name] = value
        connect_s = cast(httpx2.Timeout, client.timeout).connect
        self._options: dict[str, Any] = {"timeout": aiohttp.ClientTimeout(sock_connect=connect_s)}
        if proxy := self._transport.proxy:
            user, password = proxy.auth or (None, None)
            self._options["proxy"] = URL(str(proxy.url)).with_user(user).with_password(password)

    async def post(self, body: bytes) -> aiohttp.ClientResponse:
        response = await self._session.post(
            self._url, data=body, headers=self._headers, allow_redirects=False, **self._options
        )
        # It promises to keep the connection, and hangs up after a stream, under the next call.
        if not self._retired and response.headers.get("Server") == "llama.cpp":
            self._headers["Connection"] = "close"
            self._retired.append(self._session)
            self._session = self._transport.get_client()
        return response

    async def close(self) -> None:
        for session in (self._session, *self._retired):
            await session.close()


class OpenAIReasoner(StreamingReasoner):
    def __init__(self, model: Model, key: Key) -> None:
        super().__init__(model, key)
        self._client = open_client(model, key, http := http_client(model))
        self._sender = _Sender(f"{endpoint(model)}/chat/completions", self._client, http)
        self._bodies = Bodies(partial(request_body, model), _STREAMING)

    async def _send(self, message: Message, heard: Heard, *, stream: bool) -> Reply:
        with classified(self._failures):
            async with await self._sender.post(self._bodies.of(message, stream=stream)) as response:
                body = await receive(response.content.iter_any(), heard, self._failures, b"[DONE]")
        if not 200 <= response.status < 300:
            said = rejection(response.status, parse(body), retry_after(response.headers))
            raise self._failures.rejected(said)
        chunks = events(body)
        document = joined(chunks, self._failures) if chunks else parse(body)
        try:
            reply = read_reply(document, self._failures)
        except UncountedError:
            if not chunks or self._streams:
                raise
            if "usage" in chunks[0]:  # It knows `stream_options`, so asking again may not help.
                self._streams = False
                raise
            raise self._stop_streaming() from None
        if prompt_was_cut(message.text, reply.input_tokens):
            await self._refuse_if_cut(message, reply, document)
        return reply

    async def close(self) -> None:
        await self._client.close()
        await self._sender.close()

    def _stop_streaming(self) -> CallError:
        said = "The server's streams have no token counts, so replies are asked for whole."
        if self._streams is None:
            notice(f"{said} To do so from the first call, set model.stream = false.")
        self._streams = False
        return CallError(Fault.TRANSIENT, said, maybe_billed=True)

    async def _refuse_if_cut(self, message: Message, reply: Reply, document: Document) -> None:
        """A count that looks like a cut may be chance, with a tokenizer unlike the usual ones."""
        read = reply.input_tokens
        if is_official(self._model):
            return
        if contexts := await self._ollama_contexts():
            cut = any(read in left_by_cut(context) for context in contexts)
        else:
            ollama = document.get("system_fingerprint") == "fp_ollama"
            cut = ollama or len(message.text) > _MOST_CHARACTERS_A_TOKEN * read
        if cut:
            raise CallError(
                Fault.PROMPT,
                f"The server cut the prompt to {read:,} tokens, so the model did not see the graph."
                " Give it a larger context: for Ollama, restart it with a higher "
                "OLLAMA_CONTEXT_LENGTH.",
                maybe_billed=True,
                reply=reply,
            )

    async def _ollama_contexts(self) -> list[int]:
        """Those of the models that it has loaded. Any other server has none to tell."""
        url = endpoint(self._model).removesuffix("/v1") + "/api/ps"
        with suppress(CallError), classified(self._failures):
            response = await self._client.get(
                url, cast_to=httpx2.Response, options={"timeout": self._model.timeout_s / 10}
            )
            loaded = tables(table(parse(response.content)).get("models"))
            return [context for m in loaded if (context := count(m.get("context_length")))]
        return []
