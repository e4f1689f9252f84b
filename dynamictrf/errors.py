"""The errors that the command line reports with a message and no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec

_MODULES = {
    "torch": ("torch", "transformers", "accelerate", "peft"),
    "dask": ("prefect_dask",),
    "mcp": ("mcp", "mcp_types"),
}


class ExpectedError(Exception):
    """An error whose message gives the cause and the next step."""

    exit_status = 1


class UserError(ExpectedError):
    """An input, a setting or the set-up is at fault."""

    exit_status = 2


class StoppedError(ExpectedError):
    """Work is left (budget, quota, failed shards), and everything bought so far is saved."""

    exit_status = 3


class CapError(StoppedError):
    """`budget_usd` or `max_calls` does not cover what is left."""


class QuotaError(StoppedError):
    """The provider takes no more calls from this account for now."""


class StragglersError(StoppedError):
    """Only a few calls that keep failing are left, so later stages need not wait for them."""


def unknown(kind: str, value: str, known: Iterable[str]) -> str:
    """Say that `value` is no known `kind`, with the nearest name or else all of them."""
    names = list(known)
    nearest = get_close_matches(value, names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return f"Unknown {kind} {value!r}. {hint}"


def has_extra(extra: str) -> bool:
    """Return whether the packages of an optional extra are installed."""
    return all(find_spec(module) for module in _MODULES[extra])


def require_extra(extra: str, needed_by: str) -> None:
    """Raise an error that says how to install the extra, unless it is installed."""
    if not has_extra(extra):
        raise UserError(
            f"{needed_by} needs the {extra!r} extra, which is not installed.\n"
            f'Install it from the checkout with: pip install ".[{extra}]"'
        )
