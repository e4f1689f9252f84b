"""Turn whatever went wrong on the wire into a `CallError` with its cause and the way out."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz
from traceback import walk_tb
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from dynamictrf.providers.base import CallError, Fault, Finish, Reply
from dynamictrf.providers.opening import Key
from dynamictrf.settings.model import Model, plain_name

_QUOTED_CHARACTERS = 300
_GATEWAY_FAILURES = (502, 504, 520, 524)  # The model behind the gateway may have answered.
_UNAVAILABLE = (502, 503, 529)

_NO_QUOTA = re.compile(
    r"insufficient[ _](?:quota|balance|credit|fund)|billing[ _](?:not_active|hard.limit)|arrearage"
    r"|budget_exceeded|exceededbudget|budget has been exceeded|spend(?:ing)?[ _](?:cap|limit)"
    r"|api usage limit|key limit exceeded|(?:out of|no|all available) credits"
    r"|credits? (?:\w+ ){0,3}(?:depleted|exhausted|too low|used up|run out)"
)
# A limit that does not lift within the run. Outside a 429, these words may be an echoed prompt's.
_LONG_LIMIT = re.compile(r"per ?day|\b[rt]pd\b|limit: 0\b|(?:daily|weekly|monthly) (?:\w+ )?limit")
_NO_ACCOUNT = re.compile(
    r"(?:account|your access|organization|project|workspace|consumer)\b.{0,60}?"
    r"(?:\b(?:is|been|was) |_)(?:disabled|deactivated|suspended|archived|terminated|not active)"
)
# OpenAI, when a reasoning model's thinking uses up the cap before any text.
_CAP_REACHED = re.compile(r"(?:output limit|max_\w*tokens) was reached")
# OpenRouter's credit held by calls in flight, and a full batch queue: both clear by themselves.
_BUSY = re.compile(r"openrouter_in_flight_budget|token_limit_exceeded")
_CROWDED = re.compile(r"context size has been exceeded")  # llama.cpp, of all its slots together
_STREAM = re.compile(r"\bstream")
_NO_PICTURES = re.compile(
    r"image_url is only supported|not a multimodal|at most 0 image|unknown variant .image_url"
    r"|(?:image|vision|multimodal)\w*(?: \w+){0,2} (?:is|are) not (?:supported|enabled)"
    r"|(?:not|n't|that) support (?:image|vision|multimodal)|required for image input"
)
_BAD_KEY = re.compile(r"api_key_invalid|invalid_api_key|api key (?:not valid|expired)")
_BAD_PROMPT = re.compile(
    r"context[ _](?:length|size|window|limit)|maximum model length|input token count"
    r"|request too large|prompt is too long|content_(?:policy|filter)|invalid_prompt|moderation"
)
_NO_SCHEMA = re.compile(
    r"response_?format|schema|response_?mime_?type|output_config\.format|output[ _]format"
    r"|structured[ _]output|json[ _]mode|grammar|guided"
)
_CONTEXT = re.compile(r"maximum (?:context|model) length (?:is|of) (\d{1,9})\b(?!,\d)")
_BAD_MODEL = re.compile(r"model_not_found|(?:invalid|unknown|unexpected) model|not a chat model")

_PROXY = "Check HTTPS_PROXY and HTTP_PROXY, or list the host in NO_PROXY."

# What a server calls a setting, as `plain_name` spells it, and what the experiment file does.
_SETTINGS = {
    "temperature": "temperature",
    "topp": "top_p",
    "effort": "reasoning_effort",
    "thinkinglevel": "reasoning_effort",
}
_CAP = re.compile(r"max(?:completion|output)?tokens")


@dataclass(frozen=True)
class Rejection:
    """A server's error, in terms that all providers share."""

    status: int
    message: str
    labels: str = ""  # its machine-readable parts: type, code, parameter, quota ids
    retry_after_s: float | None = None


class MaybeStreamingError(CallError):
    """A rejection that cost nothing, and may be how this server says that it cannot stream."""


class MissingUsageError(CallError):
    """A finished reply that has no token counts."""


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Read the seconds to wait from `retry-after-ms`, or `Retry-After` as seconds or a date."""
    if (milliseconds := seconds(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    value = headers.get("retry-after", "")
    if date := parsedate_tz(value):
        return max(0.0, mktime_tz(date) - time.time())
    return seconds(value)


def seconds(text: object) -> float | None:
    """Read `2`, `0.5` or `39s`."""
    try:
        number = float(str(text).removesuffix("s"))
    except ValueError:
        return None
    return max(0.0, number) if math.isfinite(number) else None


def proxy_for(url: str) -> str | None:
    """Return the proxy that the environment sets for this address, if there is one."""
    address, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(address.netloc) or proxy_bypass(address.hostname or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@dataclass(frozen=True)
class Failures:
    """Classifies the failures of one model, and keeps its key out of the messages."""

    model: Model
    key: Key

    def rejected(self, rejection: Rejection, *, begun: bool = False) -> CallError:
        """Classify a server's error. One that comes after the reply has `begun` may be billed."""
        status = rejection.status
        # Some servers go on to echo the whole request, which names every setting.
        text = f"{rejection.labels} {rejection.message[: 2 * _QUOTED_CHARACTERS]}".lower()
        fault, advice = self._diagnose(status, text)
        said = f"HTTP {status}: {self.quoted(rejection.message) or 'no reason given'}"
        begun = begun or bool(_CAP_REACHED.search(text))
        billed = begun or (fault is Fault.TRANSIENT and status in _GATEWAY_FAILURES)
        maybe_streaming = not begun and _may_refuse_streaming(status, text, fault)
        return (MaybeStreamingError if maybe_streaming else CallError)(
            fault,
            f"{said}\n{advice}" if advice else said,
            maybe_billed=billed and fault is not Fault.CROWDED,
            unsent=status == 503 and "loading model" in text,
            unavailable=status in _UNAVAILABLE,
            retry_after_s=rejection.retry_after_s,
        )

    def unreachable(self, error: BaseException) -> CallError:
        """Classify a connection error. Only a request that never left is known to be free."""
        causes = list(_causes(error))
        where = self.model.endpoint
        for cause in causes:
            if isinstance(cause, aiohttp.ClientHttpProxyError):  # Its text holds the proxy's login.
                said = f"The proxy refused to connect to {where}: HTTP {cause.status}.\n{_PROXY}"
                retryable = cause.status >= 500 or cause.status in (408, 429)
                return CallError(Fault.TRANSIENT if retryable else Fault.SETUP, said, unsent=True)
        reason = self.quoted(str(causes[-1])) or type(causes[-1]).__name__
        if any(isinstance(cause, aiohttp.ClientSSLError) for cause in causes):
            advice = "Check model.base_url. For a private certificate, set SSL_CERT_FILE."
            return CallError(Fault.SETUP, f"TLS with {where} failed: {reason}\n{advice}")
        if _while_connecting(error):
            return self._unsent(reason)
        written = not any(isinstance(c, aiohttp.ClientConnectionResetError) for c in causes)
        return CallError(
            Fault.TRANSIENT, f"The connection to {where} broke: {reason}", maybe_billed=written
        )

    def silent(self, error: TimeoutError) -> CallError:
        """Classify a call that ran into `timeout_s`."""
        if _while_connecting(error):
            return self._unsent("no answer")
        return CallError(
            Fault.TRANSIENT,
            f"The server sent nothing for timeout_s = {self.model.timeout_s:g}. If the model "
            "thinks in silence, or the server does not stream, raise model.timeout_s.",
            maybe_billed=True,
        )

    def endless(self) -> CallError:
        """Return the error for a stream that went past the limits on time or size."""
        return CallError(
            Fault.PROMPT, "The reply did not end. Set model.max_tokens.", maybe_billed=True
        )

    def finished(self, reply: Reply | None, reason: str, finishes: Mapping[str, Finish]) -> Reply:
        """Return the reply with its `finish` set, or raise `CallError` if it cannot be kept.

        It is kept if `finishes` knows the reason. `reply` is None where there were no token counts.
        """
        if reply and reply.text and not reply.output_tokens + reply.reasoning_tokens:
            reply = None
        if reason not in finishes:
            why = f"for the reason {self.quoted(reason)!r}" if reason else "and gave no reason"
            said = f"The server broke the reply off, {why}."
            raise CallError(Fault.TRANSIENT, said, maybe_billed=True, reply=reply)
        if reply is None:
            raise self.uncounted()
        hidden = self.key.hidden_in_reply
        text, served = hidden(reply.text), hidden(reply.served_model)
        return replace(reply, text=text, served_model=served, finish=finishes[reason])

    def never_ran(self) -> CallError:
        return CallError(Fault.TRANSIENT, "The batch ended before this call's turn.")

    def garbled(self, what: str) -> CallError:
        """Return the error for a response that is not in the provider's format."""
        return CallError(
            Fault.TRANSIENT,
            f"The server's answer makes no sense: {self.quoted(what)}\n"
            "If every call fails so, check model.base_url.",
            maybe_billed=True,
        )

    def uncounted(self) -> CallError:
        """Return the error for a reply with no token counts. A retry would lack them too."""
        return MissingUsageError(
            Fault.PROMPT,
            "The reply came with no token usage. GRE and the budget need the real counts, "
            "so use a server that reports them.",
            maybe_billed=True,
        )

    def no_batches(self) -> CallError:
        return CallError(
            Fault.SETUP, f"{self.model.endpoint} has no batch service. Set model.batch = false."
        )

    def identifier(self, answer: object, field: str) -> str:
        """Return a string field of an SDK's result, which is raw text if it was not JSON."""
        value = getattr(answer, field, None)
        if not isinstance(value, str) or not value:
            raise self.garbled(str(answer))
        return value

    def quoted(self, text: str) -> str:
        """Shorten a server's words to one line. The key is hidden first, so no half of it stays."""
        text = self.key.hidden_in_error(text)
        if text.lstrip().startswith("<"):
            text = "an HTML page: " + re.sub(r"<[^<>]*>", " ", text[:5000])
        line = " ".join(text.split())
        return line if len(line) <= _QUOTED_CHARACTERS else line[:_QUOTED_CHARACTERS] + "..."

    def _unsent(self, reason: str) -> CallError:
        where = self.model.endpoint
        advice = "Check that the server is running, and model.base_url." + self._proxy_advice()
        return CallError(
            Fault.TRANSIENT, f"Cannot connect to {where}: {reason}\n{advice}", unsent=True
        )

    def _proxy_advice(self) -> str:
        return f" Calls go through a proxy. {_PROXY}" if proxy_for(self.model.endpoint) else ""

    def _diagnose(self, status: int, text: str) -> tuple[Fault, str]:
        """Return what an error means for the run, and advice. The first rule that fits wins."""
        name = self.model.name
        if _CROWDED.search(text):
            return Fault.CROWDED, "Give the server a larger context, or lower model.concurrency."
        if status < 500 and _BUSY.search(text):
            return Fault.RATE_LIMIT, ""
        if _NO_PICTURES.search(text):  # llama.cpp and Ollama say so with HTTP 500
            return Fault.SETUP, (
                f"{name} takes no pictures. Set model.name to a multimodal model, "
                'or keep to text with probe.trfs = ["set", "list", "matrix"].'
            )
        used_up = _NO_QUOTA.search(text) or (status == 429 and _LONG_LIMIT.search(text))
        if status == 402 or (status < 500 and used_up):
            return Fault.QUOTA, (
                "The account's quota, budget or daily limit is used up. "
                "Add credit or wait for it to reset, then run again."
            )
        if status < 500 and "anthropic-workspace-id" in text:
            return Fault.SETUP, (
                "This key belongs to several workspaces. Name one with: "
                'export ANTHROPIC_CUSTOM_HEADERS="anthropic-workspace-id: ID"'
            )
        if status < 500 and _NO_ACCOUNT.search(text):
            return Fault.SETUP, "The account cannot be used. Settle that with the provider."
        if _CAP_REACHED.search(text):
            return Fault.PROMPT, "The model's thinking used up the cap. Raise model.max_tokens."
        if (context := _CONTEXT.search(text)) and int(context[1]) <= (self.model.max_tokens or 0):
            return Fault.SETUP, "That leaves no room for a prompt. Lower model.max_tokens."
        if _BAD_PROMPT.search(text):
            return Fault.PROMPT, ""
        if (
            self.model.structured
            and status in (400, 404, 422, 500, 501)
            and _NO_SCHEMA.search(text)
        ):
            return Fault.SETUP, (
                f"{name} cannot answer by JSON schema here. Set model.structured = false."
            )
        if status == 429:
            return Fault.RATE_LIMIT, ""
        if status >= 500 or status in (408, 409, 425):
            return Fault.TRANSIENT, ""
        if status == 404 or _BAD_MODEL.search(text):
            return Fault.SETUP, (
                f"{self.model.endpoint} does not serve a model {name!r} to this account. "
                "Check model.name and model.base_url."
            )
        if status in (401, 403) or _BAD_KEY.search(text):
            return Fault.SETUP, self._key_advice() + (self._proxy_advice() if status == 403 else "")
        if status == 407:
            return Fault.SETUP, _PROXY
        if status < 400 or status in (405, 410):
            return Fault.SETUP, "Check model.base_url. Redirects are not followed."
        if "failed_precondition" in text:
            return Fault.SETUP, "The account cannot use this model: check its billing and region."
        advice = self._setting_advice(text)
        return (Fault.SETUP, advice) if advice else (Fault.PROMPT, "")

    def _key_advice(self) -> str:
        if self.key.is_login:
            return "Check that Google's default credentials may use Vertex AI in model.project."
        if self.key.source:
            return (
                f"The server refused the key in {self.key.source}. "
                "Correct it, or name another variable in model.api_key_env."
            )
        usual = self.model.service.key_variables[0]
        return (
            "The server wants a key. Name the variable that holds it in model.api_key_env: "
            f"{usual} goes to a custom base_url only when it is named there."
        )

    def _setting_advice(self, text: str) -> str | None:
        """Return advice if the error names one of the settings that were sent."""
        words = plain_name(text.replace("thinking level", "thinkinglevel"))
        for word, setting in _SETTINGS.items():
            if word in words and getattr(self.model, setting) is not None:
                return f"The model refuses this {setting}. Change or remove model.{setting}."
        if self.model.max_tokens and (named := _CAP.search(words)):
            if not re.search(r"unsupported|not supported|unrecognized|unknown|not permitted", text):
                return "The model refuses this cap. Change model.max_tokens."
            other = "max_completion_tokens" if named[0] == "maxtokens" else "max_tokens"
            return f'The server wants the cap by another name: model.max_tokens_field = "{other}".'
        for name in _names(self.model.extra):
            if re.search(rf"\b{re.escape(plain_name(name))}\b", words):
                return f"The model refuses {name!r}. Change or remove it in model.extra."
        return None


def _may_refuse_streaming(status: int, text: str, fault: Fault) -> bool:
    """Return whether the same request might succeed if it did not ask for a stream."""
    if fault is Fault.SETUP and _NO_SCHEMA.search(text) and not _STREAM.search(text):
        return False
    if status in (405, 501) or (status in (400, 403, 404, 422, 500) and _STREAM.search(text)):
        return True
    if status == 404:  # Gemini streams from a route of its own.
        return "model" not in text and "deployment" not in text
    return status in (400, 415, 422) and fault is Fault.PROMPT and not _BAD_PROMPT.search(text)


def _while_connecting(error: BaseException) -> bool:
    """Return whether the error was raised before a connection existed.

    Its type does not tell, since a proxy that hangs up looks like a server that does.
    """
    frames = (frame for cause in _causes(error) for frame, _ in walk_tb(cause.__traceback__))
    return any(frame.f_code is aiohttp.BaseConnector.connect.__code__ for frame in frames)


def _names(fields: Mapping[str, object]) -> Iterator[str]:
    """Yield every key of nested fields, the innermost first."""
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _names(value)
        yield name


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
