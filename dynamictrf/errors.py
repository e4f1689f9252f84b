"""The expected errors. The command line prints their text and no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class ExpectedError(Exception):
    """An error whose message gives the cause and the next step."""

    exit_status = 1


class UserError(ExpectedError):
    """Bad input or set-up."""

    exit_status = 2


class StoppedError(ExpectedError):
    """Work is left (budget, quota, failed shards), and everything bought so far is saved."""

    exit_status = 3


def unknown(kind: str, value: str, known: Iterable[str]) -> str:
    """Say that `value` is no known `kind`, with the nearest name or else all of them."""
    names = list(known)
    nearest = get_close_matches(value, names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return f"Unknown {kind} {value!r}. {hint}"
