"""The `[model]` table: which model is asked, how, at what prices and under what caps."""

import json
import re
from dataclasses import replace
from datetime import date
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import orjson
from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dynamictrf.errors import unknown
from dynamictrf.settings.addresses import canonical, checked_address, is_loopback
from dynamictrf.settings.prices import GivenPrices, Prices, model_prices
from dynamictrf.settings.providers import PROVIDERS, Provider
from dynamictrf.settings.section import Location, Section, folder_or_hub_name, limited

# Models that run only at their maker's: those with closed weights, and Ollama's "cloud" ones.
_HOSTED = re.compile(r"\b(gpt-\d|chatgpt|claude-|gemini-|grok-\d)|(^|/)o\d\b|[-:]cloud$", re.I)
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


# Request fields that change what a call costs, but not its reply.
_CACHING_FIELDS = {"cachecontrol", "promptcacheoptions", "promptcachekey", "promptcacheretention"}
BILLING_FIELDS = _CACHING_FIELDS | {"servicetier"}

_SMALLEST_CACHED_BYTES = 1024  # No provider caches a prompt of under 512 tokens.
_USUAL_READ_FACTOR = 0.1  # of the input price, for tokens read from a prompt cache
_HOUR_WRITE_FACTOR = 2.0  # of the input price, for tokens that Claude keeps for an hour


def plain_name(name: str) -> str:
    """Return one spelling for `max_output_tokens` and `maxOutputTokens`."""
    return name.replace("_", "").lower()


def _is_local(info: ValidationInfo) -> bool:
    return "provider" in info.data and not PROVIDERS[info.data["provider"]].url


# A known prefix, or a long unbroken run of letters and digits.
_KEY_LIKE = re.compile(r"^(?:sk-|AIza|hf_|gsk_)|(?=[A-Za-z]*\d)[A-Za-z\d]{24}")


_Price = Annotated[float | None, limited(1_000_000)]
_Address = Annotated[str, AfterValidator(checked_address)]


class LongPrompt(Section):
    """The prices of a call whose prompt has more than `above` tokens."""

    above: int = Field(gt=0)
    price_in: Annotated[float, limited(1_000_000)] = Field(ge=0)
    price_out: Annotated[float, limited(1_000_000)] = Field(ge=0)


class Model(Section):
    provider: str = Field(json_schema_extra={"enum": [*PROVIDERS]})
    name: str = Field(min_length=1, max_length=4096)
    revision: str | None = Field(None, description="Change it to ask the model afresh.")

    base_url: _Address | None = None
    same_model_at: list[_Address] = Field(
        [], description="Addresses that serve this same model, its own among them."
    )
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

    send_names: bool | None = Field(
        None, description="Whether `ask` may send a graph's names. Default: only to this machine."
    )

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
    long_prompt: LongPrompt | None = Field(None, description="Higher prices for long prompts.")
    budget_usd: Annotated[float | None, limited(10**12)] = Field(
        None, ge=0, description="Over all of the experiment's runs."
    )
    max_calls: Annotated[int | None, limited(10**12)] = Field(
        None, ge=0, description="Over all of the experiment's runs."
    )
    max_image_tokens: Annotated[int | None, limited(10_000_000)] = Field(
        None, gt=0, description="What a picture costs at worst. Default: it is measured."
    )

    @property
    def service(self) -> Provider:
        return PROVIDERS[self.provider]

    @property
    def local(self) -> bool:
        """Whether it runs in this process, with no key and no bill."""
        return not self.service.url

    @property
    def endpoint(self) -> str:
        """The base URL that calls go to, or "local"."""
        return self.base_url or self.service.url or "local"

    @property
    def address(self) -> str:
        """The endpoint in the spelling by which servers are told apart."""
        return canonical(self.endpoint)

    @property
    def official(self) -> bool:
        """Whether calls go to the provider itself, and not to a compatible server."""
        return urlsplit(self.address)[:2] == urlsplit(self.service.url)[:2]

    @property
    def prices(self) -> Prices | None:
        """The file's prices, completed from the provider's list. None if they are unknown."""
        long, write = self.long_prompt, self.price_cache_write
        maker = self.service.price_list if self.official else None
        given = GivenPrices(
            self.price_in,
            self.price_out,
            self.price_cached,
            write,
            (long.above, long.price_in, long.price_out) if long else None,
        )
        prices = model_prices(maker or None, self.name, given, date.today())
        control = self.extra.get("cache_control")
        if prices and write is None and isinstance(control, dict) and control.get("ttl") == "1h":
            given = replace(given, cache_write=prices.rates.input * _HOUR_WRITE_FACTOR)
            return model_prices(maker or None, self.name, given, date.today())
        return prices

    @property
    def on_this_machine(self) -> bool:
        """Whether prompts stay here. A gateway on this machine forwards a hosted model's."""
        return self.local or (is_loopback(self.base_url or "") and not _HOSTED.search(self.name))

    @property
    def priced(self) -> bool:
        """Whether a call's cost is known, from the file or from the provider's list."""
        return None not in (self.price_in, self.price_out) or self.prices is not None

    def cost(
        self,
        input_tokens: Any,
        output_tokens: Any,
        cached: int = 0,
        cache_written: int = 0,
        *,
        tier: str = "",
        batch: bool = False,
    ) -> Any:
        """Return the dollars for one call, or for each call in columns. None if it is unpriced.

        Never pass totals, since a long prompt has higher prices. Pictures and the tokens read from
        or written to the prompt cache are part of the input, and reasoning is part of the output.
        `tier` is the service tier that a reply reported, and by default the one asked for.
        """
        if (prices := self.prices) is None:
            return None
        factor = prices.factor(tier.lower() or self._requested_tier, batch=batch)
        return prices.cost(input_tokens, output_tokens, cached, cache_written, batch) * factor

    def worst_cost(
        self, input_tokens: int, output_tokens: int, *, batch: bool = False
    ) -> float | None:
        """Return the most that a call of this size can cost, whatever its caching and tier."""
        if (prices := self.prices) is None:
            return None
        tiers = ["default", self._requested_tier]
        if self.service.project_tiers and self._requested_tier in ("", "auto"):
            tiers += ["priority"] * (self.official or "priority" in prices.tiers)
        caching = (0, 0), (input_tokens, 0), (0, input_tokens)
        usd: float = max(prices.cost(input_tokens, output_tokens, *use, batch) for use in caching)
        return usd * max(prices.factor(tier, batch=batch) for tier in tiers)

    def caches_prompt(self, text: str, picture: bool, samples: int) -> bool:
        """Tell whether to pay for a cache write, because the prompt's other samples will read it.

        Where writes are free, the provider caches by itself and there is nothing to ask for.
        """
        if samples < 2 or not (picture or len(text.encode()) >= _SMALLEST_CACHED_BYTES):
            return False
        if not (self.service.caches_on_request or self._pays_for_automatic_writes):
            return False
        if (prices := self.prices) is None:
            return True
        rates = prices.rates
        read = rates.input * _USUAL_READ_FACTOR if self.price_cached is None else rates.cached
        return rates.cache_write + (samples - 1) * read < samples * rates.input

    @property
    def avoids_cache_writes(self) -> bool:
        """Whether a prompt that is not worth caching must turn the provider's caching off."""
        chosen_by_user = _CACHING_FIELDS.intersection(map(plain_name, self.extra))
        return self._pays_for_automatic_writes and not chosen_by_user

    def unpriced_cache_setting(self, cached: int, cache_written: int) -> str | None:
        """Name the setting that would make a reply's cached tokens count at their real price."""
        if (prices := self.prices) is None or (self.official and prices.listed):
            return None
        if cache_written and self.price_cache_write is None:
            return "price_cache_write"
        return "price_cached" if cached and self.price_cached is None else None

    @property
    def _pays_for_automatic_writes(self) -> bool:
        prices = self.prices if self.official and not self.service.caches_on_request else None
        return bool(prices and prices.listed and prices.rates.cache_write > prices.rates.input)

    @property
    def _requested_tier(self) -> str:
        asked = {plain_name(name): str(value).lower() for name, value in self.extra.items()}
        return "fast" if asked.get("speed") == "fast" else asked.get("servicetier", "")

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
        if self.budget_usd is not None and not (self.max_tokens and self.priced):
            raise ValueError(
                "budget_usd needs price_in, price_out and max_tokens, which bound what one call "
                "can cost. For a model with no price, set max_calls instead."
            )
        for setting in ("price_cached", "price_cache_write", "long_prompt"):
            if getattr(self, setting) is not None and not self.priced:
                raise ValueError(f"{setting} needs price_in and price_out.")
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
