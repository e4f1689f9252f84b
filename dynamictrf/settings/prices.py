"""What a model's tokens cost: the file's prices, completed from the list in `genai-prices`.

Only the list that is installed with that package is read. Nothing is fetched.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Any

_USUAL_WRITE_FACTOR = 1.25  # of the input price, for a model that the list does not have
# What a faster service tier may multiply the bill by, where the list does not say.
_DEAREST_TIERS = {"priority": 2.5, "fast": 6.0, "ultrafast": 6.0}
_MAKERS = ("openai", "anthropic", "google")


@dataclass(frozen=True)
class Rates:
    """Dollars for a million tokens of each kind."""

    input: float
    output: float
    cached: float  # input that is read from the provider's prompt cache
    cache_write: float  # input that is written to it

    def scaled(self, new: "Rates", old: "Rates") -> "Rates":
        """Raise each rate in the proportion of `new` to `old`."""
        rates = zip(*(vars(each).values() for each in (self, new, old)), strict=True)
        return Rates(*(rate * after / before if before else rate for rate, after, before in rates))


_WHOLE, _HALF = Rates(1.0, 1.0, 1.0, 1.0), Rates(0.5, 0.5, 0.5, 0.5)


@dataclass(frozen=True)
class Prices:
    """A model's rates, by the length of the prompt and by service tier."""

    rates: Rates
    long_prompts: tuple[tuple[int, Rates], ...]  # the rates above so many input tokens, ascending
    tiers: Mapping[str, float]  # what each known service tier multiplies the bill by
    listed: bool = True  # whether the list has the model
    batch: Rates = _HALF  # what the batch service multiplies each rate by

    def cost(self, read: Any, written: Any, cached: Any, cache_written: Any, batch: bool) -> Any:
        """Return the dollars for one call, or for each call in columns of token counts."""

        def at(rates: Rates) -> Any:
            rates = rates.scaled(self.batch, _WHOLE) if batch else rates
            fresh = (read - cached - cache_written) * rates.input
            cache = cached * rates.cached + cache_written * rates.cache_write
            return (fresh + cache + written * rates.output) / 1e6

        usd = at(self.rates)
        for start, rates in self.long_prompts:  # A long prompt raises the price of every token.
            usd = usd + (read > start) * (at(rates) - usd)
        return usd

    def factor(self, tier: str, *, batch: bool) -> float:
        """Return what a service tier multiplies the standard bill by. A batch has no tier."""
        return 1.0 if batch else self.tiers.get(tier, _DEAREST_TIERS.get(tier, 1.0))


@dataclass(frozen=True)
class GivenPrices:
    """The prices in an experiment file, in the order of `Rates`."""

    input: float | None
    output: float | None
    cached: float | None
    cache_write: float | None
    long_prompt: tuple[int, float, float] | None  # above so many tokens: input and output


@lru_cache(maxsize=64)
def model_prices(maker: str | None, name: str, given: GivenPrices, day: date) -> Prices | None:
    """Return a model's prices on a day, or None if they are unknown.

    `maker` is the provider's id in the list, if the calls go to that provider itself. At any other
    server the file must give the prices. The list then adds only surcharges, which gateways pass
    on: for long prompts, cache writes and faster tiers.
    """
    if maker is None and (given.input is None or given.output is None):
        return None
    listed = _listed(maker, name, day)
    if listed and listed.rates.input and listed.rates.output:
        return _completed(given, listed, discounts=maker is not None)
    if given.input is None or given.output is None:
        return None
    usual = Prices(Rates(1.0, 1.0, 1.0, _USUAL_WRITE_FACTOR), (), {}, listed=False)
    return _completed(given, usual, discounts=False)


def _completed(given: GivenPrices, listed: Prices, *, discounts: bool) -> Prices:
    """Fill in what the file leaves out, in the proportions of the list."""
    base = listed.rates
    price_in = _first(given.input, base.input)
    scale = price_in / base.input
    rates = Rates(
        price_in,
        _first(given.output, base.output),
        _first(given.cached, base.cached * scale if discounts else price_in),
        _first(given.cache_write, base.cache_write * scale),
    )
    steps = [(start, rates.scaled(long, base)) for start, long in listed.long_prompts]
    if given.long_prompt:
        start, long_in, long_out = given.long_prompt
        rise = long_in / price_in if price_in else 1.0
        steps = [(start, Rates(long_in, long_out, rates.cached * rise, rates.cache_write * rise))]
    # A file's own prices may be those of a cheap tier already, so they are never lowered.
    least = 0.0 if given.input is None and given.output is None else 1.0
    tiers = {tier: max(factor, least) for tier, factor in listed.tiers.items()}
    # Cached input that counts at the full price gets the batch's discount on that.
    undiscounted = given.cached is None and not discounts
    batch = replace(listed.batch, cached=listed.batch.input) if undiscounted else listed.batch
    return Prices(rates, tuple(steps), tiers, listed.listed, batch)


def _first(given: float | None, otherwise: float) -> float:
    return otherwise if given is None else given


def _listed(maker: str | None, name: str, day: date) -> Prices | None:
    """Look a model up in the list. A prefix such as "models/" or "anthropic/" is ignored."""
    from genai_prices.data import providers  # Loading it takes a sixth of a second.

    name, when = name.rpartition("/")[2].lower(), datetime.combine(day, time(), UTC)
    makers = [p for p in providers if p.id in ([maker] if maker else _MAKERS)]
    if (model := next(filter(None, (p.find_model(name) for p in makers)), None)) is None:
        return None
    standard = model.get_prices(when)
    base, tiers, batch = _rates(standard, 0), {}, _HALF
    for variant in model.price_variants or () if base.input and base.output else ():
        factors = _WHOLE.scaled(_rates(model.get_prices(when, variant.when), 0), base)
        if tier := variant.when.get("service_tier") or variant.when.get("speed"):
            tiers[tier] = max(factors.input, factors.output)
        elif variant.when.get("processing") == "batch":
            batch = Rates(*(max(factor, _HALF.input) for factor in vars(factors).values()))
    tiered = (getattr(price, "tiers", ()) for price in (standard.input_mtok, standard.output_mtok))
    starts = sorted({step.start for steps in tiered for step in steps})
    steps = tuple((start, _rates(standard, start + 1)) for start in starts)
    return Prices(base, steps, tiers, batch=batch)


def _rates(listed: Any, prompt_tokens: int) -> Rates:
    """Read the list's rates for a prompt of this length."""

    def rate(price: Any) -> float:
        steps = [s.price for s in getattr(price, "tiers", ()) if prompt_tokens > s.start]
        return float(steps[-1] if steps else getattr(price, "base", price or 0))

    fresh, cache = rate(listed.input_mtok), (listed.cache_read_mtok, listed.cache_write_mtok)
    return Rates(fresh, rate(listed.output_mtok), *(rate(price) or fresh for price in cache))
