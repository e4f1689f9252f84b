"""What the loopback provider reads from a request and writes in a reply, in each format."""

import base64
import time
import zlib
from dataclasses import dataclass, replace

PICTURE_TOKENS = 255


@dataclass(frozen=True)
class Call:
    """One request for a reply. `number` counts from 0, in order of arrival."""

    number: int
    provider: str
    model: str
    body: dict
    headers: dict
    batch: str | None = None
    at: float = 0.0  # time.monotonic()
    path: str = ""

    @property
    def key(self):
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return bearer or self.headers.get("x-goog-api-key")

    @property
    def parts(self):
        if self.provider == "gemini":
            return self.body["contents"][-1]["parts"]
        content = self.body["messages"][-1]["content"]
        return [{"text": content}] if isinstance(content, str) else content

    @property
    def text(self):
        return "".join(part.get("text", "") for part in self.parts)

    @property
    def has_picture(self):
        return any("text" not in part for part in self.parts)

    @property
    def png(self):
        for part in self.parts:
            if "image_url" in part:
                return base64.b64decode(part["image_url"]["url"].split(",")[1])
            if "source" in part:
                return base64.b64decode(part["source"]["data"])
            if "inlineData" in part:
                return base64.urlsafe_b64decode(part["inlineData"]["data"])
        return None

    @property
    def schema(self):
        """The JSON schema that the reply must follow, if the request has one."""
        if self.provider == "gemini":
            config = self.body.get("generationConfig", {})
            is_json = config.get("responseMimeType") == "application/json"
            return config.get("responseJsonSchema") if is_json else None
        if self.provider == "anthropic":
            return self.body.get("output_config", {}).get("format", {}).get("schema")
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")

    def cap(self, fields):
        settings = self.body.get("generationConfig", self.body)
        return next((settings[name] for name in fields if name in settings), None)


@dataclass(frozen=True)
class Answer:
    """What the model says. Counts that are left out are worked out from the lengths."""

    text: str
    output_tokens: int | None = None
    reasoning_tokens: int = 0
    input_tokens: int | None = None
    finish: str = "stop"  # stop | length | refused
    model: str | None = None
    cached_tokens: int = 0  # of the input
    cache_write_tokens: int = 0  # of the input; Gemini has none


def default_answer(call):
    """The same for the same text, whatever the order of the calls or the picture's bytes."""
    seed = zlib.crc32(call.text.encode()) + call.has_picture
    return "Let me see. " * (seed % 5) + f"<answer>{'yes' if seed // 5 % 2 else 'no'}</answer>"


def counted(answer, call, cap, model):
    """Fill in the counts, and cut the answer off at the cap. Thinking uses the cap up first."""
    text, finish, thought = answer.text, answer.finish, answer.reasoning_tokens
    visible = -(-len(text) // 4) if answer.output_tokens is None else answer.output_tokens
    if cap is not None and visible + thought > cap:
        thought = min(thought, cap)
        visible, finish = cap - thought, "length"
        text = text[: 4 * visible]
    prompt = answer.input_tokens or 1 + len(call.text) // 4 + PICTURE_TOKENS * call.has_picture
    counts = {"output_tokens": visible, "reasoning_tokens": thought, "input_tokens": prompt}
    return replace(answer, text=text, finish=finish, model=answer.model or model, **counts)


def openai_reply(answer):
    refused = answer.finish == "refused"
    completion = answer.output_tokens + answer.reasoning_tokens
    message = {
        "role": "assistant",
        "content": None if refused else answer.text or None,
        "refusal": answer.text if refused else None,
    }
    reason = "stop" if refused else answer.finish
    return {
        "id": "chatcmpl-loopback",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": answer.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": completion,
            "total_tokens": answer.input_tokens + completion,
            "completion_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            "prompt_tokens_details": {
                "cached_tokens": answer.cached_tokens,
                "cache_write_tokens": answer.cache_write_tokens,
            },
        },
    }


def gemini_reply(answer):
    usage = {
        "promptTokenCount": answer.input_tokens,
        "candidatesTokenCount": answer.output_tokens,
        "thoughtsTokenCount": answer.reasoning_tokens,
        "cachedContentTokenCount": answer.cached_tokens,
        "totalTokenCount": answer.input_tokens + answer.output_tokens + answer.reasoning_tokens,
    }
    content = {"role": "model"} | ({"parts": [{"text": answer.text}]} if answer.text else {})
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}[answer.finish]
    return {
        "candidates": [{"content": content, "finishReason": reason}],
        "usageMetadata": {name: count for name, count in usage.items() if count},
        "modelVersion": answer.model,
    }


def anthropic_reply(answer):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    content = [thinking] * bool(answer.reasoning_tokens)
    content += [{"type": "text", "text": answer.text}] * bool(answer.text)
    reason = {"stop": "end_turn", "length": "max_tokens", "refused": "refusal"}[answer.finish]
    return {
        "id": "msg_loopback",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": content,
        "stop_reason": reason,
        "usage": {
            "input_tokens": answer.input_tokens - answer.cached_tokens - answer.cache_write_tokens,
            "cache_read_input_tokens": answer.cached_tokens,
            "cache_creation_input_tokens": answer.cache_write_tokens,
            "output_tokens": answer.output_tokens + answer.reasoning_tokens,
            "output_tokens_details": {"thinking_tokens": answer.reasoning_tokens},
        },
    }


def _pieces(text, size=4):
    return [text[start : start + size] for start in range(0, len(text or ""), size)]


def openai_events(reply, usage=True):
    """A chunk a token. The counts come last, in a chunk with no choices."""
    head = {name: reply[name] for name in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    events = []
    for choice in reply.get("choices", ()):
        deltas = [{"role": "assistant", "content": None}]
        for field in ("content", "refusal"):
            deltas += [{field: piece} for piece in _pieces(choice["message"][field])]
        events += [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        events += [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]
    events = [
        head | {"choices": [choice]} | ({"usage": None} if usage else {}) for choice in events
    ]
    if usage and "usage" in reply:
        events.append(head | {"choices": [], "usage": reply["usage"]})
    return [*events, "[DONE]"]


def gemini_events(reply):
    """A few tokens a chunk. Only the last has the finish reason and the output's counts."""
    if "candidates" not in reply:
        return [reply]
    (candidate,) = reply["candidates"]
    text = "".join(part["text"] for part in candidate["content"].get("parts", ()))
    contents = [{"role": "model", "parts": [{"text": piece}]} for piece in _pieces(text, 16)]
    *early, last = contents or [candidate["content"]]
    read = {k: v for k, v in reply.get("usageMetadata", {}).items() if k == "promptTokenCount"}
    events = [reply | {"candidates": [{"content": c}], "usageMetadata": read} for c in early]
    return [*events, reply | {"candidates": [candidate | {"content": last}]}]


def anthropic_events(reply):
    """The input's counts come first, with a token of output, and the output's own come last."""
    usage = reply.get("usage", {})
    first = {name: n for name, n in usage.items() if "input" in name} | {"output_tokens": 1}
    start = reply | {"content": [], "stop_reason": None, "usage": first}
    events = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(reply["content"]):
        kind = block["type"]
        opened = {"type": kind, kind: ""}
        events.append({"type": "content_block_start", "index": index, "content_block": opened})
        for piece in _pieces(block[kind]):
            delta = {"type": f"{kind}_delta", kind: piece}
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    last = {"input_tokens": None} | {name: n for name, n in usage.items() if "output" in name}
    ending = {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}}
    return [*events, ending | {"usage": last}, {"type": "message_stop"}]


REPLIES = {"openai": openai_reply, "gemini": gemini_reply, "anthropic": anthropic_reply}
EVENTS = {"openai": openai_events, "gemini": gemini_events, "anthropic": anthropic_events}
