"""Making up for the habits of servers that people run themselves: vLLM, llama.cpp and Ollama."""

import re
from contextlib import suppress

import aiohttp

from dynamictrf.providers.base import (
    CallError,
    Document,
    Fault,
    Message,
    Reply,
    as_count,
    as_dict,
    as_dicts,
)
from dynamictrf.providers.openai.connection import HttpConnection
from dynamictrf.providers.sampling import NEUTRAL, too_narrow
from dynamictrf.providers.tokens import count_pieces, left_by_cut, prompt_was_cut
from dynamictrf.settings.model import Model

_MOST_CHARACTERS_A_TOKEN = 7
# Ollama drops a reply once one token has come over 30 times in a row.
_REPEATED_TOKEN = re.compile(r"(.{1,32}?)(?:\s*\1){29}\s*\Z", re.DOTALL)
_REPEAT_WINDOW = 1000  # characters
_LOOKUP_ERRORS = (aiohttp.ClientError, TimeoutError, ValueError)


async def sampling_overrides(connection: HttpConnection) -> Document | None:
    """Return request fields that stop the checkpoint's defaults from making all samples alike.

    llama.cpp tells its defaults, so only the narrow ones are replaced. vLLM and SGLang do not, so
    all are. Other servers may refuse these fields, and get none. The result is None while the
    server is down or loading.
    """
    try:
        status, listing = await connection.get("models")
        owners = [model.get("owned_by") for model in as_dicts(listing.get("data"))]
        if "llamacpp" in owners:
            status, properties = await connection.get("/props")
            defaults = as_dict(as_dict(properties.get("default_generation_settings")).get("params"))
            narrow = {n: value for n, value in NEUTRAL.items() if too_narrow(n, defaults.get(n))}
            return None if status == 503 else narrow
    except aiohttp.ClientConnectorError:
        return None
    except _LOOKUP_ERRORS:
        return {}
    if status == 503:
        return None
    return dict(NEUTRAL) if "vllm" in owners or "sglang" in owners else {}


def with_ending_if_dropped(completion: Document, message: Message, model: Model) -> Document:
    """Give a reply that Ollama dropped for repeating itself an ending, so that it is kept.

    Such a reply is the model's own failure, and asking again would hide it. Ollama reports no
    counts for it, so they are estimated from the texts. Any other completion is returned as it is.
    """
    choices = as_dicts(completion.get("choices"))
    counted = as_dict(completion.get("usage")).get("prompt_tokens")
    if counted or not choices or choices[0].get("finish_reason"):
        return completion
    said = as_dict(choices[0].get("message"))
    written = "".join(t for t in (said.get("reasoning"), said.get("content")) if isinstance(t, str))
    if not _REPEATED_TOKEN.search(" ".join(written[-_REPEAT_WINDOW:].split()) or written[-31:]):
        return completion
    read = count_pieces(message.text) + model.service.picture_tokens * bool(message.png)
    tokens = max(31, count_pieces(written))
    usage = {
        "prompt_tokens": read or 1,
        "completion_tokens": min(tokens, model.max_tokens or tokens),
    }
    return completion | {"choices": [choices[0] | {"finish_reason": "repetition"}], "usage": usage}


async def refuse_if_cut(
    connection: HttpConnection, message: Message, reply: Reply, completion: Document
) -> None:
    """Raise `CallError` if Ollama cut the prompt to fit its context.

    A count that looks like a cut may be chance, with an unusual tokenizer, so more must agree.
    """
    read = reply.input_tokens
    if not prompt_was_cut(message.text, read):
        return
    if contexts := await _ollama_contexts(connection):
        cut = any(read in left_by_cut(context) for context in contexts)
    else:
        ollama = completion.get("system_fingerprint") == "fp_ollama"
        cut = ollama or len(message.text) > _MOST_CHARACTERS_A_TOKEN * read
    if cut:
        raise CallError(
            Fault.PROMPT,
            f"The server cut the prompt to {read:,} tokens, so the model did not see the graph. "
            "Give it a larger context: for Ollama, restart it with a higher OLLAMA_CONTEXT_LENGTH.",
            maybe_billed=True,
            reply=reply,
        )


async def _ollama_contexts(connection: HttpConnection) -> list[int]:
    """Return the context lengths of Ollama's loaded models. Any other server has none."""
    with suppress(*_LOOKUP_ERRORS):
        _, page = await connection.get("/api/ps")
        lengths = (as_count(model.get("context_length")) for model in as_dicts(page.get("models")))
        return [length for length in lengths if length]
    return []
