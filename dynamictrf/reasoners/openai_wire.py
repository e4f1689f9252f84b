"""Chat Completions requests, replies and errors, as live calls and batch files both carry them."""

from base64 import b64encode
from typing import Any

import orjson

from dynamictrf.reasoners.access import is_official
from dynamictrf.reasoners.base import Finish, Message, Reply
from dynamictrf.reasoners.documents import Document, count, table, tables, words
from dynamictrf.reasoners.failures import Failures, Rejection
from dynamictrf.settings.model import Model

_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "refused"}
_ABANDONED = ("error", "abort")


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
    fields = {
        "model": model.name,
        "messages": [{"role": "user", "content": content}],
        "temperature": model.temperature,
        "top_p": model.top_p,
        "reasoning_effort": model.reasoning_effort,
        model.max_tokens_field or usual_cap: model.max_tokens,
    }
    return orjson.dumps(model.extra | {k: v for k, v in fields.items() if v is not None})


def rejection(status: int, body: Any, retry_after_s: float | None = None) -> Rejection:
    """OpenAI nests the error; vLLM has it at the top, Ollama as a string, FastAPI as `detail`."""
    if isinstance(body, list) and body:
        body = body[0]
    error = table(body).get("error") or body
    fields = table(error)
    message = fields.get("message") or fields.get("detail") or error
    labels = words(fields.get("type"), fields.get("code"), fields.get("param"))
    return Rejection(status, words(message), labels, retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    document = table(body)
    choices = tables(document.get("choices"))
    if not choices:
        # Gateways report a failure upstream inside an HTTP 200.
        if 400 <= (status := count(table(document.get("error")).get("code")) or 0) < 600:
            raise failures.rejected(rejection(status, body))
        raise failures.garbled(f"no choices in {body}" if document else words(body) or "empty")
    reason, message = words(choices[0].get("finish_reason")), choices[0].get("message")
    if reason in _ABANDONED or not isinstance(message, dict):
        raise failures.garbled(f"no finished message in {choices[0]}")
    refusal = words(message.get("refusal"))
    text = _text(message.get("content")) or refusal
    tokens = _tokens(table(document.get("usage")))
    if tokens is None or (text and not any(tokens[1:])):
        raise failures.uncounted()
    return Reply(
        failures.key.hidden_in_reply(text),
        *tokens,
        finish="refused" if refusal else _FINISHES.get(reason, "stop"),
        served_model=failures.key.hidden_in_reply(words(document.get("model"))),
    )


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(
        words(part.get("text")) for part in tables(content) if part.get("type") == "text"
    )


def _tokens(usage: Document) -> tuple[int, int, int] | None:
    """Input, visible and reasoning tokens."""
    prompt, completion = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    if not prompt or completion is None:
        return None
    reasoning = count(table(usage.get("completion_tokens_details")).get("reasoning_tokens")) or 0
    # OpenAI counts reasoning inside the completion. Some servers count it beside, or only in all.
    beside = (count(usage.get("total_tokens")) or 0) - prompt - completion
    if beside > 0 or reasoning > completion:
        return prompt, completion, max(beside, reasoning)
    return prompt, completion - reasoning, reasoning
