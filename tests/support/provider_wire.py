"""What the loopback provider reads from a request and writes in a reply, in both formats."""

import base64
import time
import zlib
from dataclasses import dataclass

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
            if "inlineData" in part:
                return base64.urlsafe_b64decode(part["inlineData"]["data"])
        return None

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
    return Answer(text, visible, thought, prompt, finish, answer.model or model)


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
        },
    }


def gemini_reply(answer):
    usage = {
        "promptTokenCount": answer.input_tokens,
        "candidatesTokenCount": answer.output_tokens,
        "thoughtsTokenCount": answer.reasoning_tokens,
        "totalTokenCount": answer.input_tokens + answer.output_tokens + answer.reasoning_tokens,
    }
    content = {"role": "model"} | ({"parts": [{"text": answer.text}]} if answer.text else {})
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}[answer.finish]
    return {
        "candidates": [{"content": content, "finishReason": reason}],
        "usageMetadata": {name: count for name, count in usage.items() if count},
        "modelVersion": answer.model,
    }


REPLIES = {"openai": openai_reply, "gemini": gemini_reply}
