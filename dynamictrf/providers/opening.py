"""Opening a model: its provider's code, where its requests go, and which key goes with them."""

import os
import re
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from dynamictrf.errors import UserError, require_extra
from dynamictrf.providers.base import BatchService, Reasoner, ServerFacts
from dynamictrf.settings.addresses import canonical
from dynamictrf.settings.model import BILLING_FIELDS, Model, plain_name

# The SDKs insist on a key, and a server that wants none ignores it.
NO_KEY = "no-key"

# Providers also echo keys half masked, as in sk-proj-****abcd.
_KEY_SHAPES = re.compile(r"\b(?:sk-|AIza)[\w*-]{4,}")
_SHORTEST_SECRET = 12  # "EMPTY" or "ollama" is a placeholder, and may be a word of a reply.


def open_reasoner(
    model: Model, api_key: str | None = None, facts: ServerFacts | None = None
) -> Reasoner:
    """Open the model for live calls. Do so on the event loop that will make them.

    The reasoner keeps what it learns about the server in `facts`, for later runs.
    """
    access = () if model.local else (find_key(model, api_key), facts)
    reasoner: Reasoner = resolve_name(f"{__package__}.{model.service.reasoner}")(model, *access)
    return reasoner


def open_batch_service(model: Model, api_key: str | None = None) -> BatchService:
    """Open the provider's batch service. Do so on the event loop that will use it."""
    key = find_key(model, api_key)
    service: BatchService = resolve_name(f"{__package__}.{model.service.batches}")(model, key)
    return service


def check_model(model: Model, api_key: str | None = None) -> None:
    """Raise `UserError` if a key or an extra is missing. Uses no network."""
    if model.local:
        require_extra("torch", 'provider = "local"')
    else:
        find_key(model, api_key)


def model_identity(model: Model) -> dict[str, object]:
    """Return the settings that can change a reply. Every cache key holds a digest of them."""
    identity: dict[str, object] = {
        "provider": model.provider,
        "name": model.name,
        "revision": model.revision,
        "temperature": model.temperature,
        "top_p": model.top_p,
        "max_tokens": model.max_tokens,
        "reasoning_effort": model.reasoning_effort,
        "image_detail": model.image_detail if "image_detail" in model.service.settings else None,
        "extra": model.extra or None,
    }
    if model.local:
        from dynamictrf.providers.local.files import local_identity

        identity |= local_identity(model)
    return {name: value for name, value in identity.items() if value is not None}


def weights_fact(model: Model) -> str:
    """Name the fact about a server that says which weights gave the model's replies."""
    return f"weights {model.revision or ''}".strip()


def without_billing_fields(identity: dict[str, Any]) -> dict[str, Any]:
    """Drop the fields of `extra` that change only what a call costs."""
    fields = identity.get("extra", {}).items()
    extra = {name: value for name, value in fields if plain_name(name) not in BILLING_FIELDS}
    return {name: value for name, value in (identity | {"extra": extra}).items() if value != {}}


@dataclass(frozen=True)
class Key:
    """An API key, which knows where it came from and how to hide itself in text."""

    value: str = field(repr=False)
    source: str | None  # in words; None where no key is sent
    is_login: bool = False  # whether the SDK's own credentials stand in for it

    def hidden_in_error(self, text: str) -> str:
        return _KEY_SHAPES.sub("[key]", text.replace(self.value, "[key]"))

    def hidden_in_reply(self, text: str) -> str:
        return text.replace(self.value, "[key]") if len(self.value) >= _SHORTEST_SECRET else text


def find_key(model: Model, given: str | None = None) -> Key:
    """Return the key for the model's endpoint, or raise `UserError`.

    The provider's own variable goes only to the provider, unless `api_key_env` names it.
    """
    refuse_a_hidden_redirect(model)
    if given is not None:
        block = model.api_key_block
        return _checked(given, f"the Prefect block {block!r}" if block else "the api_key argument")
    login = model.service.login_variable
    unnamed = not (model.api_key_env or model.api_key_block)
    if login and (model.api_key_env == login or (unnamed and model.project and model.official)):
        return _login(model, login)
    if model.api_key_env:
        variables: tuple[str, ...] = (model.api_key_env,)
    elif model.api_key_block:
        raise UserError(
            f"The key is in the Prefect block {model.api_key_block!r}, which only a flow reads.\n"
            "For this command, put it in an environment variable and name that in api_key_env."
        )
    elif model.official:
        variables = model.service.key_variables
    else:
        return Key(NO_KEY, None)
    for variable in variables:
        if os.environ.get(variable, "").strip():
            return _checked(os.environ[variable], f"the environment variable {variable}")
    raise UserError(
        f"{model.name} needs a key, and the environment variable {variables[0]} is not set.\n"
        f"Set it with: export {variables[0]}=...  or name another in model.api_key_env."
        + " To use Google's default credentials instead, set model.project."
        * bool(login)
    )


def _login(model: Model, variable: str) -> Key:
    if model.api_key_env and not os.environ.get(variable):
        raise UserError(f"model.api_key_env names {variable}, which is not set.")
    if not model.project:
        raise UserError(f"{variable} is of use only in a project. Set model.project.")
    return Key(NO_KEY, None, is_login=True)


def _checked(value: str, source: str) -> Key:
    if not re.fullmatch(r"[!-~]+", value.strip()):
        raise UserError(
            f"The key in {source} is empty, or holds a space, a line break or a non-ASCII "
            "character.\nCopy it in again."
        )
    return Key(value.strip(), source)


def refuse_a_hidden_redirect(model: Model) -> None:
    """Raise `UserError` if a variable such as OPENAI_BASE_URL names a server and the file does not.

    Obeying the variable would hide who answered, and ignoring it would leak a gateway's key.
    """
    service = model.service
    elsewhere = os.environ.get(service.url_variable, "").strip()
    if model.base_url is None and elsewhere and canonical(elsewhere) != model.address:
        raise UserError(
            f"{service.url_variable} is set, but only the experiment file says where calls go.\n"
            f'Put that address in model.base_url, or for the provider itself, "{service.url}".'
        )
