"""The JSON of Gemini's requests, replies and errors."""

from typing import Any

import orjson

from dynamictrf.providers.base import (
    CallError,
    Document,
    Fault,
    Finish,
    Message,
    Reply,
    as_count,
    as_dict,
    as_dicts,
    as_text,
    merged,
)
from dynamictrf.providers.failures import Failures, Rejection, seconds
from dynamictrf.settings.model import Model

# Any other reason, such as OTHER or MALFORMED_RESPONSE, says nothing about the prompt.
_FINISHES: dict[str, Finish] = {
    "STOP": "stop",
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "length"),
    **dict.fromkeys(("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "SPII"), "refused"),
    **dict.fromkeys(("PROHIBITED_CONTENT", "ESCALATION", "MODEL_ARMOR"), "refused"),
    **dict.fromkeys(("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"), "refused"),
}
_SUSPENDED = "PUP_LIMITED_DISABLED"


def request_settings(model: Model) -> Document:
    """Build the fields of a request that are the same for every message."""
    effort = model.reasoning_effort
    config = {
        "temperature": model.temperature,
        "topP": model.top_p,
        "maxOutputTokens": model.max_tokens,
        "thinkingConfig": {"thinkingLevel": effort.upper()} if effort else None,
    }
    ours = {"generationConfig": {k: v for k, v in config.items() if v is not None}}
    return merged(ours, model.extra)


def request_body(model: Model, message: Message) -> Document:
    """Build the request for one sample in a batch. For a live call, the SDK builds it."""
    parts: list[Document] = [{"text": message.text}]
    if message.png is not None:
        picture = {"mimeType": "image/png", "data": message.png_base64}
        parts.insert(0, {"inlineData": picture})
    fields = {"contents": [{"role": "user", "parts": parts}]} | request_settings(model)
    if message.schema:
        schema = orjson.loads(message.schema)
        output = {"responseMimeType": "application/json", "responseJsonSchema": schema}
        fields = merged(fields, {"generationConfig": output})
    return fields


def rejection(status: int, body: Any, retry_after_s: float | None = None) -> Rejection:
    """Read an error response, whose details may name a quota and a time to wait."""
    error = as_dict(as_dict(body).get("error") or body)
    labels = [error.get("status")]
    for detail in as_dicts(error.get("details")):
        labels += [detail.get("reason")]
        labels += [violation.get("quotaId") for violation in as_dicts(detail.get("violations"))]
        if (delay := seconds(detail.get("retryDelay"))) is not None:
            retry_after_s = max(delay, retry_after_s or 0)
    return Rejection(status, as_text(error.get("message", body)), as_text(*labels), retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    """Turn a response into a reply, or raise `CallError` if it is unfit to keep."""
    document = as_dict(body)
    usage = as_dict(document.get("usageMetadata"))
    thoughts = as_count(usage.get("thoughtsTokenCount")) or 0
    text = ""
    if candidates := as_dicts(document.get("candidates")):
        parts = as_dicts(as_dict(candidates[0].get("content")).get("parts"))
        text = "".join(as_text(part.get("text")) for part in parts if not part.get("thought"))
        reason = as_text(candidates[0].get("finishReason"))
    elif blocked := as_dict(document.get("promptFeedback")).get("blockReason"):
        reason = _SUSPENDED if blocked == _SUSPENDED else "SAFETY"
    elif thoughts:
        reason = "MAX_TOKENS"
    else:
        raise failures.garbled(f"no candidates in {body}" if document else as_text(body) or "empty")
    prompt = as_count(usage.get("promptTokenCount"))
    # A count of zero is left out, so only text with no count is a gap.
    visible = as_count(usage.get("candidatesTokenCount")) or 0
    if prompt and text and not visible:
        visible = (as_count(usage.get("totalTokenCount")) or 0) - prompt - thoughts
    reply = None
    if prompt and (visible > 0 or not text):
        cached = min(as_count(usage.get("cachedContentTokenCount")) or 0, prompt)
        served, tier = as_text(document.get("modelVersion")), as_text(usage.get("serviceTier"))
        reply = Reply(text, prompt, visible, thoughts, "stop", served, cached, tier=tier)
    if reason == _SUSPENDED:
        raise CallError(
            Fault.SETUP,
            f"Google has limited or disabled this account under its use policy ({reason}).\n"
            "Settle that with Google, or use another account's key.",
            maybe_billed=True,
            reply=reply,
        )
    return failures.finished(reply, reason, _FINISHES)


def join_chunks(chunks: list[Any], failures: Failures) -> Document:
    """Put a stream's chunks together into the response that they were cut from."""
    whole: Document = {}
    usage: Document = {}
    parts, reason = [], None
    for place, chunk in enumerate(chunks):
        if not isinstance(chunk, dict):
            raise failures.garbled(as_text(chunk))
        if error := as_dict(chunk.get("error")):
            if as_text(reason) in _FINISHES:  # The reply was whole before it.
                break
            status = as_count(error.get("code")) or 500
            raise failures.rejected(rejection(status, chunk), begun=place > 0)
        whole |= chunk
        usage |= as_dict(chunk.get("usageMetadata"))
        for candidate in as_dicts(chunk.get("candidates")):
            parts += as_dicts(as_dict(candidate.get("content")).get("parts"))
            reason = candidate.get("finishReason") or reason
    if "candidates" in whole:
        whole["candidates"] = [{"content": {"parts": parts}, "finishReason": reason}]
    return whole | {"usageMetadata": usage} if usage else whole
