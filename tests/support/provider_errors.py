"""The streams and errors of the providers and of compatible servers, as they are sent."""

import asyncio
from dataclasses import dataclass, field

import orjson
from aiohttp import web


@dataclass(frozen=True)
class Http:
    """Any answer at all. A dict or list is sent as JSON, text as HTML, and bytes as they are."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)

    def response(self):
        if isinstance(self.body, str):
            body, kind = self.body.encode(), "text/html"
        else:
            body = self.body if isinstance(self.body, bytes) else orjson.dumps(self.body)
            kind = "application/json"
        return web.Response(status=self.status, body=body, content_type=kind, headers=self.headers)


@dataclass(frozen=True)
class Stream:
    """Server-sent events. A dict is sent as JSON data, text as data, and bytes as they are."""

    events: list
    seconds: float = 0.0  # over which they are spread
    then: str = "end"  # end | drop | hang
    sent: list = field(default_factory=list)  # the lines so far, where they are spread

    async def send(self, request):
        lines = [_event(event) for event in self.events]
        if not self.seconds and self.then == "end":
            return web.Response(body=b"".join(lines), content_type="text/event-stream")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for line in lines:
            await asyncio.sleep(self.seconds / len(lines))
            await response.write(line)
            self.sent.append(line)
        if self.then != "end":
            await asyncio.sleep(3600 if self.then == "hang" else 0.2)
            request.transport.abort()
        return response


def _event(event):
    if isinstance(event, bytes):
        return event
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return name + b"data: " + orjson.dumps(event) + b"\n\n"


def anthropic_error(status, message, kind="invalid_request_error", headers=None, **more):
    error = {"type": kind, "message": message, **more}
    return Http(status, {"type": "error", "error": error}, headers or {})


def openai_error(status, message, kind="invalid_request_error", code=None, param=None, **headers):
    error = {"message": message, "type": kind, "param": param, "code": code}
    return Http(status, {"error": error}, {k.replace("_", "-"): v for k, v in headers.items()})


def gemini_error(status, message, kind="INVALID_ARGUMENT", *details):
    error = {"code": status, "message": message, "status": kind, "details": list(details)}
    return Http(status, {"error": error})


def _detail(kind, **fields):
    return {"@type": f"type.googleapis.com/google.rpc.{kind}", **fields}


def _gemini_quota(quota_id, wait_s):
    return gemini_error(
        429,
        "You exceeded your current quota, please check your plan and billing details.",
        "RESOURCE_EXHAUSTED",
        _detail("QuotaFailure", violations=[{"quotaId": quota_id}]),
        *([] if wait_s is None else [_detail("RetryInfo", retryDelay=f"{wait_s}s")]),
    )


def rate_limit(call, wait_s=None):
    """HTTP 429, with the wait where the call's provider puts it."""
    if call.provider == "gemini":
        return _gemini_quota("GenerateRequestsPerMinutePerProjectPerModel", wait_s)
    if call.provider == "anthropic":
        headers = {} if wait_s is None else {"retry-after": str(wait_s)}
        return anthropic_error(
            429, "This would exceed your rate limit.", "rate_limit_error", headers
        )
    return openai_error(
        429,
        f"Rate limit reached for {call.model} on requests per min (RPM): Limit 500, Used 500.",
        "requests",
        "rate_limit_exceeded",
        **({} if wait_s is None else {"retry_after": str(wait_s)}),
    )


def _openai_errors(call):
    return {
        "bad_key": openai_error(
            401, f"Incorrect API key provided: {call.key}.", code="invalid_api_key"
        ),
        "unknown_model": openai_error(
            404, f"The model `{call.model}` does not exist.", code="model_not_found"
        ),
        "quota": openai_error(429, "You exceeded your current quota.", "insufficient_quota"),
        "daily_limit": openai_error(
            429,
            f"Rate limit reached for {call.model} on requests per day (RPD): Limit 200.",
            "requests",
            "rate_limit_exceeded",
        ),
        "text_only": openai_error(
            400, "Invalid content type. image_url is only supported by certain models."
        ),
        "temperature": openai_error(
            400,
            "Unsupported value: 'temperature' does not support 0.7 with this model.",
            code="unsupported_value",
            param="temperature",
        ),
        "max_tokens": openai_error(
            400,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
            code="unsupported_parameter",
            param="max_tokens",
        ),
        "context_length": openai_error(
            400,
            "This model's maximum context length is 8192 tokens.",
            code="context_length_exceeded",
            param="messages",
        ),
        "500": openai_error(500, "The server had an error.", "server_error"),
        "503": openai_error(503, "The engine is currently overloaded.", "server_error"),
    }


def _gemini_errors(call):
    return {
        "bad_key": gemini_error(
            400,
            f"API key not valid: {call.key}. Please pass a valid API key.",
            "INVALID_ARGUMENT",
            _detail("ErrorInfo", reason="API_KEY_INVALID"),
        ),
        "unknown_model": gemini_error(
            404, f"models/{call.model} is not found for API version v1.", "NOT_FOUND"
        ),
        "quota": _gemini_quota("GenerateContentInputTokensPerModelPerDay", None),
        "daily_limit": _gemini_quota("GenerateRequestsPerDayPerProjectPerModel", 1),
        "text_only": gemini_error(
            400, f"Image input modality is not enabled for models/{call.model}"
        ),
        "temperature": gemini_error(
            400, "generation_config.temperature: temperature must be in the range [0.0, 2.0]."
        ),
        "max_tokens": gemini_error(400, "generation_config.max_output_tokens is out of range."),
        "context_length": gemini_error(
            400, "The input token count (9000) exceeds the maximum number of tokens allowed."
        ),
        "500": gemini_error(500, "An internal error has occurred.", "INTERNAL"),
        "503": gemini_error(503, "The model is overloaded.", "UNAVAILABLE"),
    }


def _anthropic_errors(call):
    return {
        "bad_key": anthropic_error(401, f"invalid key: {call.key}", "authentication_error"),
        "unknown_model": anthropic_error(404, f"model: {call.model}", "not_found_error"),
        "quota": anthropic_error(400, "Your credit balance is too low to access the API."),
        "daily_limit": anthropic_error(
            429,
            "No more this month.",
            "rate_limit_error",
            details={"error_code": "org_spend_limit_reached"},
        ),
        "text_only": anthropic_error(400, f"'{call.model}' does not support image input."),
        "max_tokens": anthropic_error(400, "max_tokens: 50 > 8, which is the most for this model."),
        "context_length": anthropic_error(400, "prompt is too long: 9000 tokens > 8192 maximum"),
        "500": anthropic_error(500, "Internal server error", "api_error"),
        "503": anthropic_error(529, "The API is overloaded.", "overloaded_error"),
    }


def named_error(name, call):
    """The `Http` that a fault's name (or 429, 500, 503) stands for with the call's provider."""
    shared = {
        "429": rate_limit(call),
        "html": Http(200, "<html><title>Sign in to the network</title></html>"),
        "502": Http(502, "<html><title>502 Bad Gateway</title></html>"),
    }
    errors = {"openai": _openai_errors, "gemini": _gemini_errors, "anthropic": _anthropic_errors}
    return (shared | errors[call.provider](call))[str(name)]
