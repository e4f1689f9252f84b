"""One shard's work, and the ways in which it can fall short."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dynamictrf.console import counted
from dynamictrf.engine.pricing import Amount, Ceiling
from dynamictrf.engine.requests import Request
from dynamictrf.errors import ExpectedError, StoppedError, UserError
from dynamictrf.reasoners.base import CallError, Fault
from dynamictrf.storage.journal import JournalName
from dynamictrf.storage.ledger import Failure

AGAIN = "Everything bought so far is saved. Run the same command again to go on."
_LONGEST_RETRY_AFTER_S = 600.0


@dataclass(frozen=True)
class Order:
    """The allowance is the shard's alone, so shards on any machine need not talk to each other."""

    shard: str
    requests: Sequence[Request]
    allowance: Amount
    ceiling: Ceiling
    journal: JournalName
    failed_before: frozenset[str] = frozenset()  # the keys of requests that earlier runs gave up


class ShardFailedError(StoppedError):
    """Some of a shard's calls were given up. Other shards can go on."""


class StragglersError(StoppedError):
    """All is bought but a few calls that keep failing. Later stages need not wait for them."""


def commonest_reasons(failures: Sequence[Failure], most: int = 3) -> str:
    reasons = Counter(failure.reason for failure in failures).most_common(most)
    return "\n".join(f"  {counted(number, 'call')}: {reason}" for reason, number in reasons)


def unwritable(store: object, error: OSError) -> StoppedError:
    return StoppedError(
        f"Spending has stopped, because the store {store} cannot be written: "
        f"{error.strerror or error}.\nPut that right, then run the same command again."
    )


def stops_the_run(error: CallError) -> ExpectedError | None:
    if error.fault is Fault.SETUP:
        return UserError(str(error))
    if error.fault is Fault.QUOTA:
        return StoppedError(f"{error}\n{AGAIN}")
    if (error.retry_after_s or 0) > _LONGEST_RETRY_AFTER_S:
        return StoppedError(f"{error}\nIt asks for a wait of {error.retry_after_s:,.0f} s. {AGAIN}")
    return None
