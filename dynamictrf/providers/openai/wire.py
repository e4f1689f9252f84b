"""What live calls and batches share: the request, the reply, the errors and the SDK's client."""

import os
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
import httpx2
import openai
import orjson

from dynamictrf.providers.base import (
    Document,
    Finish,
    Message,
    Reply,
    count,
    parse,
    table,
    tables,
    words,
)
from dynamictrf.providers.failures import Failures, Rejection, retry_after
from dynamictrf.providers.opening import Key, endpoint, is_official
from dynamictrf.providers.streaming import (
    connection_limits,
    connection_timeout,
)
from dynamictrf.providers.tokens import split_thinking, thinking_share
from dynamictrf.settings.model import Model

# Compatible servers have their own words. Any other reason, or none, is a reply broken off.
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("complete", "tool_calls", "function_call"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "repetition"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "sensitive"), "refused"),
}

# The SDK describes this machine in headers that no server needs, and each costs time on every call.
_PLATFORM_HEADERS = [
    f"X-Stainless-{name}"
    for name in ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
]


def request_body(model: Model, message: Message) -> bytes:
    content: str | list[Document] = message.text
    if message.png is not None:
        url = "data:image/png;base64," + b64encode(message.png).decode()
        content = [
            {"type": "image_url", "image_url": {"url": url, "detail": model.image_detail}},
            {"type": "text", "text": message.text},
        ]
    # OpenAI's reasoning models refuse the old name; Ollama and others ignore the new one.
    usual_cap = "max_completion_tokens" if is_official(model) else "max_tokens"
    fields: Document = {
        "model": model.name,
        "messages": [{"role": "user", "content": content}],
        "temperature": model.temperature,
        "top_p": model.top_p,
        "reasoning_effort": model.reasoning_effort,
        model.max_tokens_field or usual_cap: model.max_tokens,
    }
    if message.schema:
        schema = {"name": "answer", "strict": True, "schema": orjson.loads(message.schema)}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    return orjson.dumps(model.extra | {k: v for k, v in fields.items() if v is not None})


def rejection(status: int, body: Any, retry_after_s: float | None = None) -> Rejection:
    """OpenAI nests the error; vLLM has it at the top, Ollama as a string, FastAPI as `detail`."""
    if isinstance(body, list) and body:
        body = body[0]
    error = table(body).get("error") or body
    fields = table(error)
    message = fields.get("message") or fields.get("detail") or error
    limit = table(fields.get("metadata")).get("limit_source")
    labels = words(fields.get("type"), fields.get("code"), fields.get("param"), limit)
    return Rejection(status, words(message), labels, retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    document = table(body)
    choices = tables(document.get("choices"))
    if not choices:
        # Gateways report a failure upstream inside an HTTP 200.
        if status := _status_inside(document):
            raise failures.rejected(rejection(status, body))
        raise failures.garbled(f"no choices in {body}" if document else words(body) or "empty")
    reason, message = words(choices[0].get("finish_reason")).lower(), choices[0].get("message")
    if not isinstance(message, dict):
        raise failures.garbled(f"no message in {choices[0]}")
    refusal = words(message.get("refusal"))
    thought, text = split_thinking(_text(message.get("content")) or refusal)
    usage, reply = table(document.get("usage")), None
    if tokens := _tokens(usage, thought + _thought(message), text):
        details = table(usage.get("prompt_tokens_details"))
        hits = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        cached = min(count(hits) or 0, tokens[0])
        cache_written = min(count(details.get("cache_write_tokens")) or 0, tokens[0] - cached)
        reply = Reply(text, *tokens, "stop", words(document.get("model")), cached, cache_written)
    return failures.finished(reply, "refusal" if refusal and reason else reason, _FINISHES)


def _status_inside(document: Document) -> int | None:
    code = table(document.get("error")).get("code")
    status = int(code) if isinstance(code, str) and code.isdecimal() else count(code) or 0
    return status if 400 <= status < 600 else None


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    return "".join(
        words(part.get("text")) for part in tables(content) if part.get("type") == "text"
    )


def _thought(message: Document) -> str:
    thought = message.get("reasoning_content") or message.get("reasoning")
    if isinstance(thought, str):
        return thought
    if not (parts := tables(message.get("content"))):
        return ""
    return "".join(
        _text(p.get("thinking") or p.get("text")) for p in parts if p.get("type") == "thinking"
    )


def _tokens(usage: Document, thought: str, text: str) -> tuple[int, int, int] | None:
    """Input, visible and reasoning tokens."""
    prompt, completion = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    if not prompt or completion is None:
        return None
    details = table(usage.get("completion_tokens_details"))
    reasoning = count(details.get("reasoning_tokens") or usage.get("reasoning_tokens")) or 0
    # OpenAI counts reasoning inside the completion. Some servers count it beside, or only in all.
    beside = (count(usage.get("total_tokens")) or 0) - prompt - completion
    if beside > 0 or reasoning > completion:
        return prompt, completion, max(beside, reasoning)
    reasoning = reasoning or max(0, thinking_share(completion, thought, text))
    return prompt, completion - reasoning, reasoning


def joined(chunks: list[Any], failures: Failures) -> Document:
    """The completion that a stream's chunks add up to."""
    texts: list[str] = []
    others: list[Document] = []  # the deltas that are more than a piece of text
    usage = reason = None
    for chunk in chunks:
        if not isinstance(chunk, dict):
            raise failures.garbled(words(chunk))
        if chunk.get("error"):
            said = rejection(_status_inside(chunk) or 500, chunk)
            raise failures.rejected(said, begun=bool(texts))
        usage = chunk.get("usage") or usage
        choices = chunk.get("choices")
        if choices and isinstance(choices, list) and isinstance(choice := choices[0], dict):
            reason = choice.get("finish_reason") or reason
            delta = choice.get("delta")
            if isinstance(delta, dict) and len(delta) == 1 and type(delta.get("content")) is str:
                texts.append(delta["content"])
            else:
                others.append(delta := table(delta))
                texts.append(_text(delta.get("content")))
    message = {
        "content": "".join(texts),
        "reasoning": "".join(map(_thought, others)),
        "refusal": "".join(
            delta["refusal"] for delta in others if type(delta.get("refusal")) is str
        ),
    }
    named: Document = next((chunk for chunk in chunks if chunk.get("model")), {})
    choices = [{"message": message, "finish_reason": reason}] if texts else []
    return named | {"choices": choices, "usage": usage}


def http_client(model: Model) -> httpx2.AsyncClient:
    return openai.DefaultAioHttpClient(follow_redirects=False, limits=connection_limits(model))


def open_client(model: Model, key: Key, http: httpx2.AsyncClient) -> openai.AsyncOpenAI:
    """A client that never retries, follows no redirect, and leaves timing a call to its caller."""
    return openai.AsyncOpenAI(
        api_key=key.value,
        base_url=endpoint(model),
        max_retries=0,
        timeout=connection_timeout(model),
        default_headers=_headers(model, key),
        http_client=http,
    )


def _headers(model: Model, key: Key) -> dict[str, Any]:
    omitted = [*_PLATFORM_HEADERS]
    if not is_official(model):
        # The SDK takes these from the environment, where they are meant for OpenAI alone.
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        omitted += ["OpenAI-Organization", "OpenAI-Project"]
        omitted += [line.partition(":")[0].strip() for line in lines]
    headers = {name: openai.omit for name in omitted if name.lower() != "authorization"}
    return {**headers, "Authorization": f"Bearer {key.value}"}


@contextmanager
def classified(failures: Failures) -> Iterator[None]:
    """The SDK's exceptions may quote the key, so none of them is chained."""
    try:
        yield
    except openai.APIStatusError as error:
        response = error.response
        said = rejection(error.status_code, parse(response.content), retry_after(response.headers))
        raise failures.rejected(said) from None
    except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
        raise failures.unreachable(error) from None
    except ValueError as error:  # Bytes that it cannot decode, in a status line or a header.
        raise failures.garbled(str(error)) from None
