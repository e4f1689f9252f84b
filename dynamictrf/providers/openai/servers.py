"""Making up for the habits of servers that people run themselves: vLLM, llama.cpp and Ollama."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath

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
    as_text,
)
from dynamictrf.providers.openai.connection import HttpConnection
from dynamictrf.providers.opening import Key
from dynamictrf.providers.sampling import NEUTRAL, too_narrow
from dynamictrf.providers.tokens import (
    count_pieces,
    fewest_tokens,
    left_by_cut,
    prompt_was_cut,
    too_few_for,
)
from dynamictrf.settings.model import Model

# Ollama drops a reply once one token has come over 30 times in a row.
_REPEATED_TOKEN = re.compile(r"(.{1,32}?)(?:\s*\1){29}\s*\Z", re.DOTALL)
_REPEAT_WINDOW = 1000  # characters
_LOOKUP_ERRORS = (aiohttp.ClientError, TimeoutError, ValueError)


@dataclass(frozen=True)
class ServedModel:
    """What a server tells of the model that it has loaded."""

    # Request fields that stop the checkpoint's defaults from making all samples alike.
    sampling_overrides: Document = field(default_factory=dict)
    weights: str = ""  # their file, folder, digest or upstream model, if the server tells


async def look_up_model(connection: HttpConnection, name: str) -> ServedModel | None:
    """Read the server's pages about its model. Return None while it is down or loading.

    llama.cpp tells its sampling defaults, so only the narrow ones are replaced. vLLM and SGLang do
    not, so all are. Other servers may refuse those fields, and get none.
    """
    try:
        status, listing = await connection.get("models")
        models = as_dicts(listing.get("data"))
        owners = [model.get("owned_by") for model in models]
        if "llamacpp" in owners:
            status, properties = await connection.get("/props")
            return None if status == 503 else _at_llama_cpp(models[0], properties)
    except aiohttp.ClientConnectorError:
        return None
    except _LOOKUP_ERRORS:
        return ServedModel()
    if status == 503:
        return None
    if "vllm" not in owners and "sglang" not in owners:
        listed = any(model.get("id") in _tags(name) for model in models)
        return ServedModel(weights=await _behind_name(connection, name) if listed else "")
    folder = next((as_text(model.get("root")) for model in models if model.get("id") == name), "")
    return ServedModel(dict(NEUTRAL), folder)


async def _behind_name(connection: HttpConnection, name: str) -> str:
    """Return the digest that Ollama has for a name, or the models that LiteLLM routes it to."""
    with suppress(*_LOOKUP_ERRORS):
        _, page = await connection.get("/api/tags")
        for model in as_dicts(page.get("models")):
            if model.get("name") in _tags(name) and model.get("digest"):
                return f"{name} ({as_text(model['digest'])[:12]})"
        _, page = await connection.get("/model/info")
        routes = (route for route in as_dicts(page.get("data")) if route.get("model_name") == name)
        models = {as_text(as_dict(route.get("litellm_params")).get("model")) for route in routes}
        return " and ".join(sorted(models - {""}))
    return ""


def _tags(name: str) -> tuple[str, str]:
    """Return the names under which a server may list a model. Ollama adds its default tag."""
    return name, f"{name}:latest"


def _at_llama_cpp(listed: Document, properties: Document) -> ServedModel:
    defaults = as_dict(as_dict(properties.get("default_generation_settings")).get("params"))
    narrow = {
        name: value for name, value in NEUTRAL.items() if too_narrow(name, defaults.get(name))
    }
    file = PurePath(as_text(properties.get("model_path"))).name
    size = as_count(as_dict(listed.get("meta")).get("size"))
    return ServedModel(narrow, f"{file} ({size:,} bytes)" if file and size else "")


async def loaded_weights(model: Model, key: Key) -> str:
    """Name the weights that the server has loaded, or return "" if it is down or does not tell."""
    connection = HttpConnection(model, key)
    try:
        served = await look_up_model(connection, model.name)
    finally:
        await connection.close()
    return served.weights if served else ""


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
    blanks = len(written) - len(written.rstrip())
    if blanks < 30 and not _REPEATED_TOKEN.search(" ".join(written[-_REPEAT_WINDOW:].split())):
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
    read, ollama = reply.input_tokens, completion.get("system_fingerprint") == "fp_ollama"
    is_round = prompt_was_cut(message.text, read)
    if not (is_round or (ollama and too_few_for(message.text, read))):
        return
    if contexts := await _ollama_contexts(connection):
        cut = any(read in left_by_cut(context) for context in contexts)
    else:
        cut = is_round and (ollama or fewest_tokens(message.text) > read)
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
