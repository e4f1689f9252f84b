"""`[model]`: who is asked, how, and for how much."""

import json
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import orjson
from pydantic import Field, JsonValue, ValidationInfo, field_validator, model_validator

from dynamictrf.errors import unknown
from dynamictrf.settings.providers import PROVIDERS, Provider
from dynamictrf.settings.section import Location, Section, folder_or_hub_name, limited

_ONE_REPLY = "Each sample is a call of its own: set probe.k."
_THE_CAP = "The budget counts on the cap: set model.max_tokens."
_THE_PROMPT = "The prompt is written for each question."

# Request fields that `extra` may not set, as `plain_name` spells them.
_RESERVED = {
    "model": "Set model.name.",
    "messages": _THE_PROMPT,
    "contents": _THE_PROMPT,
    "n": _ONE_REPLY,
    "bestof": _ONE_REPLY,
    "candidatecount": _ONE_REPLY,
    "stream": "Set model.stream.",
    "maxtokens": _THE_CAP,
    "maxcompletiontokens": _THE_CAP,
    "maxoutputtokens": _THE_CAP,
    "npredict": _THE_CAP,
    "temperature": "Set model.temperature.",
    "topp": "Set model.top_p.",
    "reasoningeffort": "Set model.reasoning_effort.",
    "seed": "One seed would push a prompt's k samples toward one reply.",
    "apikey": "It would be stored in clear: name a variable in model.api_key_env.",
}

# Those that `structured` sets.
_OUTPUT_FORMATS = {"responseformat", "responseschema", "responsejsonschema", "responsemimetype"}
_OUTPUT_FORMATS |= {"format", "jsonschema", "structuredoutputs", "grammar"}


def plain_name(name: str) -> str:
    """One spelling for `max_output_tokens` and `maxOutputTokens`."""
    return name.replace("_", "").lower()


def _is_local(info: ValidationInfo) -> bool:
    return "provider" in info.data and not PROVIDERS[info.data["provider"]].url


# A known prefix, or a long unbroken run of letters and digits.
_KEY_LIKE = re.compile(r"^(?:sk-|AIza|hf_|gsk_)|(?=[A-Za-z]*\d)[A-Za-z\d]{24}")


_Price = Annotated[float | None, limited(1_000_000)]


class Model(Section):
    provider: str = Field(json_schema_extra={"enum": [*PROVIDERS]})
    name: str = Field(min_length=1, max_length=4096)
    revision: str | None = Field(None, description="Change it to ask the model afresh.")

    base_url: str | None = None
    api_key_env: str | None = Field(None, description="The variable's name, never the key.")
    api_key_block: str | None = Field(None, description="The name of a Prefect Secret block.")
    project: str | None = Field(
        None, pattern=r"^[a-z0-9][a-z0-9.:-]*$", description="On Vertex AI."
    )
    location: str | None = Field(None, pattern=r"^[a-z0-9-]+$", description="Default: global.")

    temperature: Annotated[float | None, limited(100)] = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    max_tokens: Annotated[int | None, limited(10_000_000)] = Field(None, gt=0)
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    reasoning_effort: str | None = None
    image_detail: Literal["low", "high"] = "high"
    structured: bool = Field(False, description="Ask for each answer by JSON schema.")
    extra: dict[str, JsonValue] = Field({}, description="More request fields, sent as they are.")

    adapter: Location | None = None
    device: str = "auto"
    image_splitting: bool = False

    concurrency: Annotated[int, limited(10_000)] = Field(
        16, gt=0, description="Calls in flight, over all shards and workers."
    )
    stream: bool = Field(True, description="False asks for each reply whole.")
    timeout_s: Annotated[float, limited(1_000_000)] = Field(
        600, gt=0, description="How long a server may stay silent."
    )
    outage_wait_s: Annotated[float, limited(1_000_000)] = Field(
        1800, ge=0, description="How long to wait for a server that is away."
    )
    max_attempts: Annotated[int, limited(1_000_000)] = Field(10, gt=0)
    requests_per_minute: Annotated[float | None, limited(10**12, least=0.01)] = Field(None, gt=0)
    tokens_per_minute: Annotated[float | None, limited(10**12, least=1)] = Field(None, gt=0)
    batch: bool = Field(False, description="Use the provider's half-price batch service.")

    price_in: _Price = Field(None, ge=0, description="Dollars per million input tokens.")
    price_out: _Price = Field(None, ge=0, description="Dollars per million output tokens.")
    price_cached: _Price = Field(None, ge=0, description="For input read from the prompt cache.")
    price_cache_write: _Price = Field(None, ge=0, description="For input written to that cache.")
    budget_usd: Annotated[float | None, limited(10**12)] = Field(
        None, ge=0, description="Over all of the experiment's runs."
    )
    max_calls: Annotated[int | None, limited(10**12)] = Field(
        None, ge=0, description="Over all of the experiment's runs."
    )
    max_image_tokens: Annotated[int, limited(10_000_000)] = Field(
        2500, gt=0, description="What a picture costs at worst."
    )

    @property
    def service(self) -> Provider:
        return PROVIDERS[self.provider]

    @property
    def local(self) -> bool:
        """Whether it runs in this process, with no key and no bill."""
        return not self.service.url

    @property
    def priced(self) -> bool:
        return self.price_in is not None and self.price_out is not None

    def cost(
        self, input_tokens: Any, output_tokens: Any, cached: int = 0, cache_written: int = 0
    ) -> Any:
        """Dollars at list price, for numbers or columns; None where a price is unknown.

        The tokens read from the prompt cache, and written to it, are part of the input."""
        if self.price_in is None or self.price_out is None:
            return None
        usd = input_tokens * self.price_in + output_tokens * self.price_out
        for tokens, price in (cached, self.price_cached), (cache_written, self.price_cache_write):
            if tokens and price is not None:
                usd = usd + tokens * (price - self.price_in)
        return usd / 1e6

    def worst_cost(self, input_tokens: int, output_tokens: int) -> float | None:
        """With all the input at its dearest price."""
        if self.price_in is None or self.price_out is None:
            return None
        dearest = max(self.price_in, self.price_cached or 0, self.price_cache_write or 0)
        return (input_tokens * dearest + output_tokens * self.price_out) / 1e6

    @model_validator(mode="before")
    @classmethod
    def _the_providers_defaults(cls, data: Any) -> Any:
        if isinstance(data, dict) and (provider := PROVIDERS.get(str(data.get("provider")))):
            return {"max_image_tokens": provider.most_picture_tokens} | data
        return data

    @field_validator("provider")
    @classmethod
    def _known_provider(cls, name: str) -> str:
        if name not in PROVIDERS:
            raise ValueError(unknown("provider", name, PROVIDERS))
        return name

    @field_validator("name")
    @classmethod
    def _find_local_folder(cls, name: str, info: ValidationInfo) -> str:
        return folder_or_hub_name(name, info) if _is_local(info) else name

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        # Reading the port is what checks it.
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("It must look like http://127.0.0.1:8000/v1.")
        if re.search(r"[\s#]", url) or not url.isprintable():
            raise ValueError("It cannot hold a space, a control character or a '#'.")
        if "api-version=" in parts.query:
            raise ValueError("For Azure, write it as https://RESOURCE.openai.azure.com/openai/v1.")
        if route := re.search(r"/(?:chat/completions|v1/messages)(?=/*$)", parts.path):
            raise ValueError(f"Leave {route[0]} off its end.")
        if parts.username or parts.password or parts.query:
            raise ValueError("It is stored in clear, so it cannot hold a login or a query.")
        return url.rstrip("/")

    @field_validator("api_key_env", "api_key_block")
    @classmethod
    def _a_name_and_not_a_key(cls, name: str | None, info: ValidationInfo) -> str | None:
        shape = r"\w+" if info.field_name == "api_key_env" else r"[a-z0-9-]+"
        if name is not None and (_KEY_LIKE.search(name) or not re.fullmatch(shape, name)):
            raise ValueError("This is the name of what holds the key, and not the key itself.")
        return name

    @field_validator("extra")
    @classmethod
    def _nothing_reserved(cls, extra: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        try:
            json.dumps(extra, allow_nan=False)
            orjson.dumps(extra)
        except (ValueError, TypeError):
            raise ValueError(
                "It is sent as JSON: no nan, no inf, no number over 64 bits."
            ) from None
        if _is_local(info):
            return extra
        names = list(extra)
        for name, value in extra.items():
            if plain_name(name) in ("generationconfig", "outputconfig") and isinstance(value, dict):
                names += value
        for name in names:
            if reason := _RESERVED.get(plain_name(name)):
                raise ValueError(f"It cannot hold {name!r}. {reason}")
            if info.data.get("structured") and plain_name(name) in _OUTPUT_FORMATS:
                raise ValueError(f"It cannot hold {name!r}, since structured = true sets a format.")
        return extra

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        if self.budget_usd is not None and not (self.priced and self.max_tokens):
            raise ValueError(
                "budget_usd needs price_in, price_out and max_tokens, which bound what one call "
                "can cost. For a model with no price, set max_calls instead."
            )
        if not self.priced and (self.price_cached, self.price_cache_write) != (None, None):
            raise ValueError("price_cached and price_cache_write need price_in and price_out.")
        for setting in self.service.needs:
            if getattr(self, setting) is None:
                raise ValueError(f"The provider {self.provider} needs {setting}.")
        for setting, field in type(self).model_fields.items():
            able = [name for name, provider in PROVIDERS.items() if setting in provider.settings]
            if able and self.provider not in able and getattr(self, setting) != field.default:
                raise ValueError(
                    f"{setting} needs the provider {' or '.join(able)}. "
                    f"For {self.provider}, leave it out."
                )
        if self.location and not self.project:
            raise ValueError("location needs project.")
        return self
