"""A loopback server that speaks OpenAI, Gemini and Anthropic, and counts what it bills.

    with Provider() as provider:
        model = provider.settings("gemini", max_tokens=64)      # the [model] table
        provider.responder = lambda call: "<answer>yes</answer>"  # or an Answer
        provider.fault = lambda call: 503 if call.number < 3 else None
        ...
        assert len(provider.calls) == 5 and len(provider.billed) == 2

A fault is None, an `Http`, a `Stream`, or one of these:
    not billed: 429, 500, 502, 503, "html", "bad_key", "unknown_model", "quota", "daily_limit",
        "text_only", "temperature", "max_tokens", "context_length"
    billed: "hang", "drop", "no_choices", "no_usage", "thinking" (which uses up the cap),
        "interrupted" (which gives no finish reason)

As a process, for benchmarks: python -m tests.support.provider [--port P] [--latency S].
It prints its address. GET /arrivals gives the time of each call since the last such request.
"""

import argparse
import asyncio
import contextlib
import random
import threading
import time
from dataclasses import dataclass

import orjson
from aiohttp import web

from tests.support.provider_batches import Batches
from tests.support.provider_errors import Http, Stream, named_error, openai_error, rate_limit
from tests.support.provider_wire import EVENTS, REPLIES, Answer, Call, counted, default_answer

__all__ = ["Answer", "Bill", "Call", "Http", "Provider", "Stream", "rate_limit"]

_BILLED_FAULTS = (None, "hang", "drop", "no_choices", "no_usage", "thinking", "interrupted")
_STREAMED_FAULTS = (None, "no_usage", "thinking", "interrupted")
_LEFT_OUT = {
    "no_choices": ("choices", "candidates", "content"),
    "no_usage": ("usage", "usageMetadata"),
}


@dataclass(frozen=True)
class Bill:
    call: Call
    answer: Answer

    def usd(self, price_in, price_out, price_cached=None, price_cache_write=None):
        answer = self.answer
        fresh = answer.input_tokens - answer.cached_tokens - answer.cache_write_tokens
        listed = (
            fresh * price_in
            + answer.cached_tokens * (price_cached or price_in)
            + answer.cache_write_tokens * (price_cache_write or price_in)
            + (answer.output_tokens + answer.reasoning_tokens) * price_out
        ) / 1e6
        return listed / 2 if self.call.batch else listed


class Provider:
    """Every attribute may be changed while it serves. The hooks run on the server's thread."""

    def __init__(self, responder=default_answer, fault=None, latency_s=0.0, port=0, record=True):
        self.responder = responder
        self.fault = fault
        self.latency_s = latency_s  # seconds, or a function of the call
        self.writing_s = 0.0  # after that; a stream's events are spread over it
        # True | "ignored" | "uncounted" (it ignores `stream_options`) | an `Http` that refuses it
        self.streams = True
        self.ollama_context = None  # what GET /api/ps tells, if anything
        self.pages = {}  # the JSON of pages such as GET /v1/models, by path
        self.token = Http(200, {"access_token": "loopback-token", "expires_in": 3600})
        self.served_model = None  # the name asked for, unless set
        self.cap_fields = ("max_completion_tokens", "max_tokens", "maxOutputTokens")
        self.batches = Batches(self)
        self.calls = []
        self.billed = []
        self.arrivals = []
        self.in_flight = self.peak_in_flight = 0
        self._port, self._record = port, record

    def settings(self, provider="openai", **more):
        """The `[model]` table that points at this server. It needs no key."""
        base_url = f"{self.url}/v1" if provider == "openai" else self.url
        needed = {"max_tokens": 1024} if provider == "anthropic" else {}
        return {"provider": provider, "name": "loopback-vlm", "base_url": base_url} | needed | more

    def spent(self, *prices):
        return sum(bill.usd(*prices) for bill in list(self.billed))

    def reset(self):
        """Forget what was asked and billed."""
        self.calls, self.billed, self.arrivals, self.peak_in_flight = [], [], [], 0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        for path in (
            "/v1/chat/completions",
            "/openai/v1/chat/completions",  # Azure
            "/v1/messages",
            "/{place:.+}/models/{model}:{verb:generateContent|streamGenerateContent}",
        ):
            app.router.add_post(path, self._serve)
        app.router.add_get("/api/ps", self._loaded_models)
        for path in ("/v1/models", "/props", "/api/tags", "/model/info"):
            app.router.add_get(path, self._page)
        app.router.add_post("/token", self._grant_token)
        self.batches.add_routes(app.router)
        app.router.add_get("/arrivals", self._report_arrivals)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def receive(self, provider, model, body, headers, batch=None, path=""):
        """Take one call, live or from a batch, and return it with its fault and its answer."""
        headers = {name.lower(): value for name, value in headers.items()}
        number = len(self.arrivals)
        call = Call(number, provider, model, body, headers, batch, time.monotonic(), path)
        self.arrivals.append(call.at)
        if self._record:
            self.calls.append(call)
        fault = self.fault(call) if self.fault else None
        if fault not in _BILLED_FAULTS:
            given = isinstance(fault, Http | Stream)
            return call, fault, fault if given else named_error(fault, call)
        cap = call.cap(self.cap_fields)
        answer = self.responder(call)
        if fault == "thinking":
            answer = Answer("", reasoning_tokens=cap or 1000, finish="length")
        answer = Answer(answer) if isinstance(answer, str) else answer
        answer = counted(answer, call, cap, self.served_model or model)
        if self._record:
            self.billed.append(Bill(call, answer))
        reply = REPLIES[provider](answer)
        for name in _LEFT_OUT.get(fault, ()):
            reply.pop(name, None)
        if fault == "interrupted":
            ended = (reply.get("choices") or reply.get("candidates") or [reply])[0]
            ended |= dict.fromkeys({"finish_reason", "finishReason", "stop_reason"} & set(ended))
        return call, fault, Http(200, reply)

    async def _serve(self, request):
        body = orjson.loads(await request.read())
        if body.get("messages") == []:  # Some clients send this to read the rate-limit headers.
            return openai_error(400, "Invalid 'messages': empty array.").response()
        gemini_model = request.match_info.get("model")
        anthropic = request.path.endswith("/messages")
        provider = "gemini" if gemini_model else "anthropic" if anthropic else "openai"
        streamed = body.get("stream") or request.path.endswith("streamGenerateContent")
        if streamed and isinstance(self.streams, Http):
            return self.streams.response()
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            model, path = gemini_model or body["model"], request.path
            call, fault, answer = self.receive(provider, model, body, request.headers, None, path)
            latency = self.latency_s(call) if callable(self.latency_s) else self.latency_s
            await asyncio.sleep(3600 if fault == "hang" else latency)
            if streamed and self.streams != "ignored" and fault in _STREAMED_FAULTS:
                answer = Stream(self._events(call, answer.body), self.writing_s)
            if isinstance(answer, Stream):
                return await answer.send(request)
            if self.writing_s and answer.status == 200:
                await asyncio.sleep(self.writing_s)
        finally:
            self.in_flight -= 1
        if fault == "drop":
            request.transport.abort()
        return answer.response()

    def _events(self, call, reply):
        if call.provider != "openai":
            return EVENTS[call.provider](reply)
        asked = call.body.get("stream_options", {}).get("include_usage")
        return EVENTS["openai"](reply, usage=asked and self.streams != "uncounted")

    async def _loaded_models(self, _):
        loaded = {"models": [{"name": "loopback-vlm", "context_length": self.ollama_context}]}
        return (Http(200, loaded) if self.ollama_context else Http(404)).response()

    async def _page(self, request):
        page = self.pages.get(request.path, Http(404))
        return (page if isinstance(page, Http) else Http(200, page)).response()

    async def _grant_token(self, _):
        """Google's token service, for a service account whose file names this server."""
        return self.token.response()

    async def _report_arrivals(self, _):
        arrivals, self.arrivals = self.arrivals, []
        return Http(200, arrivals).response()


def _long_answers(characters):
    """Each reply differs, as a real model's would, so that none is graded or stored for free."""
    words = ["node", "edge", "path", "from", "to", "so", "visit", "next", *map(str, range(30))]
    musing = " ".join(random.Random(0).choices(words, k=100_000))

    def answer(call):
        start = call.number * 7919 % (len(musing) - characters)
        return f"{musing[start : start + characters]}\n{default_answer(call)}"

    return answer if characters else default_answer


def main():
    parser = argparse.ArgumentParser(description="Serve until interrupted.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.0, help="seconds a call")
    parser.add_argument("--reply-characters", type=int, default=0, help="before the answer")
    options = parser.parse_args()
    responder = _long_answers(options.reply_characters)
    with Provider(responder, None, options.latency, options.port, record=False) as provider:
        print(provider.url, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            threading.Event().wait()


if __name__ == "__main__":
    main()
