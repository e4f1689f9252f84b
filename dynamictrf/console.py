"""Notices and progress, both on stderr. Data goes to stdout and does not pass through here."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LOG_EVERY_S = 15.0

# Gets a copy of each notice, for a flow run's log.
NOTICES = logging.Logger("dynamictrf")
NOTICES.addHandler(logging.NullHandler())


def printable(text: str) -> str:
    """Spell out control characters, so that a name or a reply cannot drive the terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Write a number with its noun, as in "1 call" and "1,200 calls"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def notice(text: str) -> None:
    """Print a message for the user on stderr, and offer it to the flow run's log."""
    print(printable(text), file=sys.stderr, flush=True)
    NOTICES.info(printable(text), stacklevel=2)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. Without a terminal, print a line now and then."""
    if not sys.stderr.isatty():
        yield _logged_progress(title, total)
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=total)
        yield lambda steps: bar.advance(task, steps)


def _logged_progress(title: str, total: int) -> Callable[[int], None]:
    done, shown = 0, time.monotonic()

    def advance(steps: int) -> None:
        nonlocal done, shown
        done += steps
        if time.monotonic() - shown >= _LOG_EVERY_S:
            shown = time.monotonic()
            notice(f"{title}: {done:,} of {total:,}")

    return advance
