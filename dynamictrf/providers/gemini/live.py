"""Live calls to Gemini."""

import orjson
from google.genai import types

from dynamictrf.providers.base import (
    Message,
    Reply,
    ServerFacts,
    parse,
)
from dynamictrf.providers.gemini.connection import classified, close_client, open_client, streaming
from dynamictrf.providers.gemini.wire import join_chunks, read_reply, request_settings
from dynamictrf.providers.opening import Key
from dynamictrf.providers.streaming import OnData, StreamingReasoner, events
from dynamictrf.settings.model import Model

_ONE_REQUEST = types.GenerateContentConfig(
    automatic_continuation=False,
    automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
)


class GeminiReasoner(StreamingReasoner):
    """Asks Gemini at its own API."""

    _on_vertex = False

    def __init__(self, model: Model, key: Key, facts: ServerFacts | None = None) -> None:
        super().__init__(model, key, facts)
        self._client = open_client(model, key, request_settings(model), vertex=self._on_vertex)

    async def _send(self, message: Message, on_data: OnData, *, stream: bool) -> Reply:
        parts = [types.Part(text=message.text)]
        if message.png is not None:
            parts.insert(0, types.Part.from_bytes(data=message.png, mime_type="image/png"))
        contents, config = types.Content(role="user", parts=parts), _ONE_REQUEST.model_copy()
        if message.schema:
            config.response_mime_type = "application/json"
            config.response_json_schema = orjson.loads(message.schema)
        with classified(self._failures):
            if stream:
                body = await self._streamed_body(contents, config, on_data)
            else:
                body = await self._whole_body(contents, config)
        chunks = events(body)
        whole = join_chunks(chunks, self._failures) if chunks else parse(body)
        return read_reply(whole, self._failures)

    async def _streamed_body(
        self, contents: types.Content, config: types.GenerateContentConfig, on_data: OnData
    ) -> bytes:
        with streaming(on_data, self._failures) as stream:
            async for _ in await self._client.aio.models.generate_content_stream(
                model=self._model.name, contents=contents, config=config
            ):
                pass  # The middleware has read every chunk.
        return stream.body

    async def _whole_body(
        self, contents: types.Content, config: types.GenerateContentConfig
    ) -> bytes:
        config.should_return_http_response = True
        whole = await self._client.aio.models.generate_content(
            model=self._model.name, contents=contents, config=config
        )
        return ((whole.sdk_http_response and whole.sdk_http_response.body) or "").encode()

    async def close(self) -> None:
        await close_client(self._client)


class VertexReasoner(GeminiReasoner):
    """Asks Gemini on Vertex AI."""

    _on_vertex = True
