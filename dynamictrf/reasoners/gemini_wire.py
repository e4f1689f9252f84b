"""generateContent requests, replies and errors, as live calls and batch files both carry them."""

from base64 import b64encode
from typing import Any

import orjson

from dynamictrf.reasoners.base import Finish, Message, Reply
from dynamictrf.reasoners.documents import Document, count, table, tables, words
from dynamictrf.reasoners.failures import Failures, Rejection, seconds
from dynamictrf.settings.model import Model, plain_name

# Google keeps adding reasons, and all the others say that the answer was withheld.
_FINISHES: dict[str, Finish] = {
    "": "stop",
    "FINISH_REASON_UNSPECIFIED": "stop",
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
}


def request_settings(model: Model) -> Document:
    """Everything in a request but its contents."""
    effort = model.reasoning_effort
    config = {
        "temperature": model.temperature,
        "topP": model.top_p,
        "maxOutputTokens": model.max_tokens,
        "thinkingConfig": {"thinkingLevel": effort.upper()} if effort else None,
    }
    ours = {"generationConfig": {k: v for k, v in config.items() if v is not None}}
    return _merged(ours, model.extra)


def request_body(model: Model, message: Message) -> bytes:
    parts: list[Document] = [{"text": message.text}]
    if message.png is not None:
        picture = {"mimeType": "image/png", "data": b64encode(message.png).decode()}
        parts.insert(0, {"inlineData": picture})
    return orjson.dumps({"contents": [{"role": "user", "parts": parts}]} | request_settings(model))


def _merged(ours: Document, extra: Document) -> Document:
    """The API reads `generation_config` as `generationConfig`, and refuses to get both."""
    merged, spellings = dict(ours), {plain_name(name): name for name in ours}
    for name, value in extra.items():
        name = spellings.get(plain_name(name), name)
        nested = isinstance(value, dict) and isinstance(ours.get(name), dict)
        merged[name] = _merged(ours[name], value) if nested else value
    return merged


def rejection(status: int, body: Any, retry_after_s: float | None = None) -> Rejection:
    error = table(table(body).get("error") or body)
    labels = [error.get("status")]
    for detail in tables(error.get("details")):
        labels += [detail.get("reason")]
        labels += [violation.get("quotaId") for violation in tables(detail.get("violations"))]
        if (delay := seconds(detail.get("retryDelay"))) is not None:
            retry_after_s = max(delay, retry_after_s or 0)
    return Rejection(status, words(error.get("message", body)), words(*labels), retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    document = table(body)
    usage = table(document.get("usageMetadata"))
    thoughts = count(usage.get("thoughtsTokenCount")) or 0
    text = ""
    finish: Finish
    if candidates := tables(document.get("candidates")):
        parts = tables(table(candidates[0].get("content")).get("parts"))
        text = "".join(words(part.get("text")) for part in parts if not part.get("thought"))
        finish = _FINISHES.get(words(candidates[0].get("finishReason")), "refused")
    elif table(document.get("promptFeedback")).get("blockReason"):
        finish = "refused"
    elif thoughts:
        finish = "length"
    else:
        raise failures.garbled(f"no candidates in {body}" if document else words(body) or "empty")
    prompt = count(usage.get("promptTokenCount"))
    # A count of zero is left out, so only text with no count is a gap.
    visible = count(usage.get("candidatesTokenCount")) or 0
    if prompt and text and not visible:
        visible = (count(usage.get("totalTokenCount")) or 0) - prompt - thoughts
    if not prompt or (text and visible <= 0):
        raise failures.uncounted()
    hidden = failures.key.hidden_in_reply
    served = hidden(words(document.get("modelVersion")))
    return Reply(hidden(text), prompt, visible, thoughts, finish, served)
