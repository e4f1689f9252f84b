"""What live calls and batches share: the request, the reply, the errors and the SDK's client."""

import os
from functools import partial
from typing import Any

import openai
import orjson

from dynamictrf.providers.base import (
    Document,
    Finish,
    Message,
    Reply,
    as_count,
    as_dict,
    as_dicts,
    as_text,
)
from dynamictrf.providers.failures import Failures, Rejection
from dynamictrf.providers.opening import Key
from dynamictrf.providers.streaming import (
    sdk_errors,
    sdk_timeout,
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


def request_body(model: Model, message: Message) -> Document:
    """Build the Chat Completions request for one sample."""
    content: str | list[Document] = message.text
    if message.png is not None:
        url = "data:image/png;base64," + message.png_base64
        content = [
            {"type": "image_url", "image_url": {"url": url, "detail": model.image_detail}},
            {"type": "text", "text": message.text},
        ]
    # OpenAI's reasoning models refuse the old name; Ollama and others ignore the new one.
    usual_cap = "max_completion_tokens" if model.official else "max_tokens"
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
    if model.avoids_cache_writes and not message.cache:
        fields["prompt_cache_options"] = {"mode": "explicit"}  # With no breakpoint, none is made.
    return model.extra | {name: value for name, value in fields.items() if value is not None}


def rejection(status: int, body: Any, retry_after_s: float | None = None) -> Rejection:
    """Read an error response.

    OpenAI nests the error, vLLM has it at the top, Ollama as a string, and FastAPI as `detail`.
    """
    if isinstance(body, list) and body:
        body = body[0]
    error = as_dict(body).get("error") or body
    fields = as_dict(error)
    message = fields.get("message") or fields.get("detail") or error
    limit = as_dict(fields.get("metadata")).get("limit_source")
    labels = as_text(fields.get("type"), fields.get("code"), fields.get("param"), limit)
    return Rejection(status, as_text(message), labels, retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    """Turn a chat completion into a reply, or raise `CallError` if it is unfit to keep."""
    document = as_dict(body)
    choices = as_dicts(document.get("choices"))
    if not choices:
        # Gateways report a failure upstream inside an HTTP 200.
        if status := _status_inside(document):
            raise failures.rejected(rejection(status, body))
        raise failures.garbled(f"no choices in {body}" if document else as_text(body) or "empty")
    reason, message = as_text(choices[0].get("finish_reason")).lower(), choices[0].get("message")
    if not isinstance(message, dict):
        raise failures.garbled(f"no message in {choices[0]}")
    refusal = as_text(message.get("refusal"))
    thought, text = split_thinking(_text(message.get("content")) or refusal)
    usage, reply = as_dict(document.get("usage")), None
    if tokens := _tokens(usage, thought + _thought(message), text):
        details = as_dict(usage.get("prompt_tokens_details"))
        hits = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        cached = min(as_count(hits) or 0, tokens[0])
        cache_written = min(as_count(details.get("cache_write_tokens")) or 0, tokens[0] - cached)
        served, tier = as_text(document.get("model")), as_text(document.get("service_tier"))
        reply = Reply(text, *tokens, "stop", served, cached, cache_written, tier)
    return failures.finished(reply, "refusal" if refusal and reason else reason, _FINISHES)


def _status_inside(document: Document) -> int | None:
    """Return the HTTP status of an error that came inside a successful response."""
    code = as_dict(document.get("error")).get("code")
    status = int(code) if isinstance(code, str) and code.isdecimal() else as_count(code) or 0
    return status if 400 <= status < 600 else None


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    return "".join(
        as_text(part.get("text")) for part in as_dicts(content) if part.get("type") == "text"
    )


def _thought(message: Document) -> str:
    thought = message.get("reasoning_content") or message.get("reasoning")
    if isinstance(thought, str):
        return thought
    if not (parts := as_dicts(message.get("content"))):
        return ""
    return "".join(
        _text(p.get("thinking") or p.get("text")) for p in parts if p.get("type") == "thinking"
    )


def _tokens(usage: Document, thought: str, text: str) -> tuple[int, int, int] | None:
    """Return the input, visible and reasoning tokens, or None if the server gave no counts."""
    prompt, completion = (
        as_count(usage.get("prompt_tokens")),
        as_count(usage.get("completion_tokens")),
    )
    if not prompt or completion is None:
        return None
    details = as_dict(usage.get("completion_tokens_details"))
    reasoning = as_count(details.get("reasoning_tokens") or usage.get("reasoning_tokens")) or 0
    # OpenAI counts reasoning inside the completion. Some servers count it beside, or only in all.
    beside = (as_count(usage.get("total_tokens")) or 0) - prompt - completion
    if beside > 0 or reasoning > completion:
        return prompt, completion, max(beside, reasoning)
    reasoning = reasoning or max(0, thinking_share(completion, thought, text))
    return prompt, completion - reasoning, reasoning


def join_chunks(chunks: list[Any], failures: Failures) -> Document:
    """Put a stream's chunks together into the completion that they were cut from."""
    texts: list[str] = []
    others: list[Document] = []  # the deltas that are more than a piece of text
    usage = reason = None
    for chunk in chunks:
        if not isinstance(chunk, dict):
            raise failures.garbled(as_text(chunk))
        if chunk.get("error"):
            if as_text(reason) in _FINISHES and usage:  # The reply was whole before it.
                break
            said = rejection(_status_inside(chunk) or 500, chunk)
            raise failures.rejected(said, begun=bool(texts))
        if (counts := chunk.get("usage")) and (not usage or as_dict(counts).get("prompt_tokens")):
            usage = counts
        choices = chunk.get("choices")
        if choices and isinstance(choices, list) and isinstance(choice := choices[0], dict):
            reason = choice.get("finish_reason") or reason
            delta = choice.get("delta")
            if isinstance(delta, dict) and len(delta) == 1 and type(delta.get("content")) is str:
                texts.append(delta["content"])
            else:
                others.append(delta := as_dict(delta))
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
    tier = chunks[-1].get("service_tier") or named.get("service_tier")
    return named | {"choices": choices, "usage": usage, "service_tier": tier}


def open_client(model: Model, key: Key) -> openai.AsyncOpenAI:
    """Open an SDK client that never retries, follows no redirect, and times only connecting."""
    return openai.AsyncOpenAI(
        api_key=key.value,
        base_url=model.endpoint,
        max_retries=0,
        timeout=sdk_timeout(model),
        default_headers=_headers(model, key),
        http_client=openai.DefaultAioHttpClient(follow_redirects=False),
    )


def _headers(model: Model, key: Key) -> dict[str, Any]:
    """Return the headers to set or omit, so that only the chosen key goes to this server."""
    omitted = [*_PLATFORM_HEADERS]
    if not model.official:
        # The SDK takes these from the environment, where they are meant for OpenAI alone.
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        omitted += ["OpenAI-Organization", "OpenAI-Project"]
        omitted += [line.partition(":")[0].strip() for line in lines]
    headers = {name: openai.omit for name in omitted if name.lower() != "authorization"}
    return {**headers, "Authorization": f"Bearer {key.value}"}


classified = partial(sdk_errors, openai, rejection)
