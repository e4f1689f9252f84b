"""HTTP for live calls to OpenAI and compatible servers, straight through aiohttp.

The SDK's own request and stream layers take about ten times the CPU.
"""

from urllib.parse import urlsplit

import aiohttp
import httpx2
from multidict import CIMultiDict
from yarl import URL

from dynamictrf.providers.base import Document, as_dict, parse
from dynamictrf.providers.failures import proxy_for
from dynamictrf.providers.openai.wire import open_client
from dynamictrf.providers.opening import Key
from dynamictrf.providers.streaming import connect_timeout_s, most_connections
from dynamictrf.settings.model import Model

_KEEP_ALIVE_S = 5


class HttpConnection:
    """Sends requests with the SDK's headers, and the environment's proxy and certificates."""

    def __init__(self, model: Model, key: Key) -> None:
        self._model, self._url = model, model.endpoint
        self._completions = URL(f"{self._url}/chat/completions")
        self._sdk = open_client(model, key)
        self._headers = CIMultiDict[str]()
        for name, value in self._sdk.default_headers.items():
            self._headers.popall(name, None)
            if isinstance(value, str):  # The SDK has a marker for a header to leave out.
                self._headers[name] = value
        self._sessions = [self._open_session(keep_alive=True)]

    async def post(self, body: bytes) -> aiohttp.ClientResponse:
        """Send a Chat Completions request."""
        return self._noting_server(
            await self._sessions[-1].post(
                self._completions, data=body, headers=self._headers, allow_redirects=False
            )
        )

    async def get(self, path: str) -> tuple[int, Document]:
        """Fetch a page about the server, and return its status and JSON. A path that starts with a
        slash is beside `/v1`, and any other is below it."""
        url = self._url.removesuffix("/v1") + path if path[0] == "/" else f"{self._url}/{path}"
        timeout = aiohttp.ClientTimeout(total=min(10, self._model.timeout_s / 10))
        request = self._sessions[-1].get(
            url, headers=self._headers, allow_redirects=False, timeout=timeout
        )
        async with request as response:
            return response.status, as_dict(parse(await self._noting_server(response).read()))

    async def close(self) -> None:
        await self._sdk.close()
        for session in self._sessions:
            await session.close()

    def _noting_server(self, response: aiohttp.ClientResponse) -> aiohttp.ClientResponse:
        """Stop reusing connections to llama.cpp, which closes them after a stream, unannounced."""
        if len(self._sessions) == 1 and response.headers.get("Server") == "llama.cpp":
            self._sessions.append(self._open_session(keep_alive=False))
        return response

    def _open_session(self, *, keep_alive: bool) -> aiohttp.ClientSession:
        proxy = proxy_for(self._url)
        uses_tls = "https" in (urlsplit(self._url).scheme, urlsplit(proxy or "").scheme)
        connector = aiohttp.TCPConnector(
            limit=most_connections(self._model),
            ssl=httpx2.create_ssl_context() if uses_tls else True,
            keepalive_timeout=_KEEP_ALIVE_S if keep_alive else None,
            force_close=not keep_alive,
        )
        timeout = aiohttp.ClientTimeout(sock_connect=connect_timeout_s(self._model))
        return aiohttp.ClientSession(connector=connector, timeout=timeout, proxy=proxy)
