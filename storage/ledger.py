"""An experiment's ledger: an account of calls and dollars for each journal."""

import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from dynamictrf.console import counted, notice
from dynamictrf.storage.batches import OpenBatches
from dynamictrf.storage.claims import Call, Claims
from dynamictrf.storage.folder import DamagedFileError, Folder
from dynamictrf.storage.journal import Event, JournalName, Journals, owner_of, replies_in
from dynamictrf.storage.replies import UNREADABLE, Replies, Row, open_part

# An account and its part share a stem: the journal's id, and its number of events.
_STEM = r"([0-9a-f]{16}-\d+)"
_ACCOUNT, _PART = re.compile(rf"{_STEM}\.json"), re.compile(rf"[^/]+/{_STEM}(?:\.\w+)?\.parquet")
_LOST = "lost-parts.json"
_COSTS = ["request", "sample", "served_model", "cost_usd", "experiment"]


@dataclass(frozen=True)
class Spend:
    """Calls and dollars spent. `calls` and `usd` include unsettled calls at their worst case."""

    calls: int = 0
    usd: float = 0.0
    replies: int = 0
    unsettled_calls: int = 0
    unsettled_usd: float = 0.0
    unpriced_calls: int = 0

    @classmethod
    def total(cls, spends: Iterable["Spend"]) -> "Spend":
        return cls(*map(sum, zip(*(vars(spend).values() for spend in spends), strict=True)))


@dataclass(frozen=True)
class Failure:
    """A call that was given up, with the reason and the time."""

    request: str
    sample: int
    shard: str
    question_id: str
    trf: str
    reason: str
    at: float


@dataclass(frozen=True)
class Account:
    """The totals of one journal's events, or of several journals that were merged."""

    events: int
    spend: Spend
    failures: tuple[Failure, ...]
    served_models: dict[str, int]
    overruns: int
    retryable: tuple[Call, ...] = ()  # the failed calls that may succeed if asked again
    # For a merged account: every journal that it stands for, with its number of events.
    replaces: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, events: Sequence[Event]) -> "Account":
        """Total a journal's events. A call's settlement takes the place of its reservation."""
        entries = {event["id"]: event for event in events if "id" in event}.values()
        unsettled = [entry for entry in entries if entry["event"] == "reserve"]
        replies = replies_in(events)
        spend = Spend(
            calls=sum(entry["calls"] for entry in entries),
            usd=sum(entry["usd"] or 0.0 for entry in entries),
            replies=len(replies),
            unsettled_calls=sum(entry["calls"] for entry in unsettled),
            unsettled_usd=sum(entry["usd"] or 0.0 for entry in unsettled),
            unpriced_calls=sum(entry["calls"] for entry in entries if entry["usd"] is None),
        )
        failures = tuple(Failure(**e["failure"]) for e in events if e["event"] == "failure")
        served = dict(Counter(reply["served_model"] for reply in replies))
        overruns = sum(event.get("overruns", 0) for event in events)
        retryable = (event["failure"] for event in events if event.get("retryable"))
        calls = tuple((failure["request"], failure["sample"]) for failure in retryable)
        return cls(len(events), spend, failures, served, overruns, calls)

    @classmethod
    def merged(cls, accounts: Mapping[str, "Account"]) -> "Account":
        """Add up the accounts of these journals into one that replaces them."""
        served: Counter[str] = Counter()
        replaces: dict[str, int] = {}
        for journal, account in accounts.items():
            served.update(account.served_models)
            replaces |= {**account.replaces, journal: account.events}
        return cls(
            events=sum(account.events for account in accounts.values()),
            spend=Spend.total(account.spend for account in accounts.values()),
            failures=tuple(f for account in accounts.values() for f in account.failures),
            served_models=dict(served),
            overruns=sum(account.overruns for account in accounts.values()),
            replaces=replaces,
        )

    @classmethod
    def from_json(cls, text: bytes) -> "Account":
        data = json.loads(text)
        return cls(
            data["events"],
            Spend(**data["spend"]),
            tuple(Failure(**failure) for failure in data["failures"]),
            data["served_models"],
            data["overruns"],
            tuple((key, sample) for key, sample in data.get("retryable", ())),
            data.get("replaces", {}),
        )

    def to_json(self) -> str:
        return json.dumps(self, default=vars)

    def stem(self, journal: str) -> str:
        """Return the name, without a suffix, of this account's file and of its part."""
        return f"{journal}-{self.events}"


class Ledger:
    """What one experiment has spent, as a file for each sealed journal. Threads may share it."""

    def __init__(
        self, experiment: str, root: Folder, journals: Journals, replies: Callable[[str], Replies]
    ) -> None:
        self._experiment, self._owner = experiment, owner_of(experiment)
        self._root, self._records = root, root / "experiments" / experiment
        self.folder = self._records / "ledger"
        self._journals = journals
        self._replies = replies
        self._files: dict[str, Account] = {}  # by file name
        self._replaced: dict[str, int] = {}  # the `replaces` of all those accounts together
        self._foreign_parts: set[str] = set()  # stems that have no account, and are not ours
        self._audited = False
        self._mutex = threading.RLock()

    def accounts(self) -> dict[str, Account]:
        """Return the accounts of sealed and open journals, by journal id."""
        with self._mutex:
            unsealed = [(name.id, Account.of(events)) for name, events in self._open().items()]
            lost = self._read_files()
            if lost or not self._audited:
                self._recover(lost)
            return self._current(unsealed)

    def audit(self) -> None:
        """Compare the accounts with the parts, as the first reading does: name the parts that
        have vanished, and restore the accounts that have."""
        with self._mutex:
            self._recover(self._read_files())

    def unfinished(self) -> set[str]:
        """Return the ids of open journals and open batches, whose accounts may still change."""
        batches = (self._records / "batches").names()
        return self._journals.ids() | {name.removesuffix(".json") for name in batches}

    def spent(self) -> Spend:
        return Spend.total(account.spend for account in self.accounts().values())

    def has(self, name: JournalName) -> bool:
        """Say whether anyone has written to this journal."""
        return bool(self._journals.read(name.__eq__)) or any(
            file.startswith(name.id) for file in self.folder.names()
        )

    def seal(self, name: JournalName, events: Sequence[Event]) -> None:
        """Turn a journal into a Parquet part and an account. Safe to repeat after a kill."""
        account = Account.of(events)
        if rows := replies_in(events):
            facts = {"spend": json.dumps(vars(account.spend))}
            self._replies(name.cache).write_part(account.stem(name.id), rows, facts)
        if events:
            self.write(name.id, account)
        self._journals.delete(name)

    def write(self, journal: str, account: Account, *, replace: bool = True) -> None:
        """Write an account's file. Its part must be there first."""
        file = f"{account.stem(journal)}.json"
        self.folder.write(file, account.to_json().encode(), replace=replace)

    def seal_all(self, claims: Claims) -> None:
        """Seal the journals of dead writers. A live writer has a claim, made before its journal."""
        journals = self._open()
        at_work = {claim.journal for claim in claims.live().values()}
        for name in journals.keys() - at_work:
            self.seal(name, journals[name])

    def _current(self, unsealed: Iterable[tuple[str, Account]] = ()) -> dict[str, Account]:
        """Return the latest state of each account that no merged one replaces."""
        sealed = [(file.partition("-")[0], account) for file, account in self._files.items()]
        return {
            journal: account
            for journal, account in sorted([*sealed, *unsealed], key=lambda pair: pair[1].events)
            if account.events > self._replaced.get(journal, -1)
        }

    def _is_replaced(self, stem: str) -> bool:
        journal, _, events = stem.partition("-")
        return int(events) <= self._replaced.get(journal, -1)

    def _take_in(self, file: str, account: Account) -> None:
        self._files[file] = account
        self._replaced |= account.replaces

    def _read_files(self) -> set[str]:
        """Read the new account files. Return those that are damaged, or gone but not merged."""
        failed: set[str] = set()
        complete = False
        while not complete:  # If a file went before it was read, a merged one may have come.
            listed = self.folder.snapshot()
            new = list(filter(_ACCOUNT.fullmatch, listed - self._files.keys() - failed))
            complete = True
            for file, account in zip(new, self.folder.each(self._read, new), strict=True):
                if account:
                    self._take_in(file, account)
                else:
                    failed.add(file)
                    complete = False
        gone = self._files.keys() - listed
        for file in gone:
            del self._files[file]
        return {file for file in failed | gone if not self._is_replaced(file.removesuffix(".json"))}

    def _read(self, file: str) -> Account | None:
        """Read an account's file. Return None if it is gone, or is damaged and has now been
        moved away."""
        if (data := self.folder.read(file)) is None:
            return None
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            return Account.from_json(data)
        notice(f"{self.folder}/{file} is damaged. Its replies are counted at their own cost.")
        with suppress(OSError):
            (self._root / "damaged" / "ledger" / self._experiment).write(file, data)
            self.folder.delete(file)
        return None

    def _recover(self, damaged: Collection[str]) -> None:
        """Make lost accounts again, from the parts and the open batches that they stood for."""
        parts = self._parts("replies", "set-aside")
        lost, known = self._from_parts(parts, damaged), self._current()
        with suppress(DamagedFileError):  # Whatever needs that batch names its file.
            for batch in OpenBatches(self._records).read():
                if batch.job and batch.id not in known.keys() | self._replaced.keys():
                    lost.setdefault(f"{batch.id}-1", Account.of([batch.reservation()]))
        for stem, account in lost.items():
            self._take_in(f"{stem}.json", account)
            with suppress(OSError):
                self.write(stem.partition("-")[0], account, replace=False)
        # A merge that has yet to write its account has lost nothing.
        missed = (account for account in lost.values() if known.keys().isdisjoint(account.replaces))
        if calls := sum(account.spend.calls for account in missed):
            notice(
                f"{self.folder} had lost {counted(calls, 'call')}, which the store's replies and "
                "batches show. They are counted again."
            )
        self._name_lost_parts(known, parts)
        self._audited = True

    def _parts(self, *tops: str) -> dict[str, list[str]]:
        """List the parts under these top-level folders, by stem."""
        parts: dict[str, list[str]] = {}
        for top in tops:
            for file in (self._root / top).files(recursive=True):
                if found := _PART.fullmatch(file):
                    parts.setdefault(found[1], []).append(f"{top}/{file}")
        return parts

    def _name_lost_parts(self, accounts: Mapping[str, Account], parts: Collection[str]) -> None:
        """Tell the user, once, of each part that is gone though its account is there."""
        paid = {a.stem(journal): a.spend.replies for journal, a in accounts.items()}
        if not (gone := {stem for stem in paid.keys() - parts if paid[stem]}):
            return
        # They may have been merged since the accounts were read.
        for file in filter(_ACCOUNT.fullmatch, self.folder.snapshot() - self._files.keys()):
            if account := self._read(file):
                self._take_in(file, account)
        gone = {stem for stem in gone if not self._is_replaced(stem)}
        told = []
        with suppress(DamagedFileError):
            told = (self._records.read_json(_LOST) or {}).get("parts", [])
        if new := sorted(gone.difference(told, self._parts("damaged"))):
            names = ", ".join(f"{stem}.parquet" for stem in new[:3]) + ", ..." * (len(new) > 3)
            notice(
                f"{self._root}/replies has lost {names}, with "
                f"{counted(sum(paid[stem] for stem in new), 'reply', 'replies')}. "
                "Restore from a backup, or the next run asks again for those that it needs."
            )
            with suppress(OSError):
                self._records.write_json(_LOST, {"parts": sorted(gone)})

    def _from_parts(
        self, every: dict[str, list[str]], damaged: Collection[str]
    ) -> dict[str, Account]:
        """Return, by stem, an account for each of this experiment's parts that has none."""
        parts = {
            stem: every[stem]
            for stem in every.keys() - self._foreign_parts
            if f"{stem}.json" not in self._files and not self._is_replaced(stem)
        }
        if not parts:
            return {}
        # Listed after the parts: a part comes before its account, and then its journal goes.
        sealing, experiments = self._journals.ids(), self._root / "experiments"
        for name in experiments.names():
            for file in (experiments / name / "ledger").names():
                if file not in damaged:
                    parts.pop(file.removesuffix(".json"), None)
        stems = [stem for stem in parts if stem.partition("-")[0] not in sealing]
        accounts = self._root.each(lambda stem: self._from_part(stem, parts[stem]), stems)
        return {stem: account for stem, account in zip(stems, accounts, strict=True) if account}

    def _from_part(self, stem: str, files: Sequence[str]) -> Account | None:
        """Rebuild an account from its part, or return None if the part is another experiment's.

        An older part has no `spend` in its metadata, and shows only the calls that had a reply.
        """
        rows: dict[tuple[str, int], Row] = {}
        facts: dict[bytes, bytes] = {}
        for name in files:
            with suppress(*UNREADABLE), self._root.open(name) as file:
                table = open_part(file).read(_COSTS, use_threads=False).select(_COSTS)
                facts |= table.schema.metadata or {}
                rows |= {(row["request"], row["sample"]): row for row in table.to_pylist()}
        if {row["experiment"] for row in rows.values()} != {self._experiment}:
            if rows:
                self._foreign_parts.add(stem)
            return None
        if b"account" in facts:
            return Account.from_json(facts[b"account"])
        events = [
            {"event": "settle", "id": call, "calls": 1, "usd": row["cost_usd"], "replies": [row]}
            for call, row in rows.items()
        ]
        account = Account.of(events)
        spend = Spend(**json.loads(facts[b"spend"])) if b"spend" in facts else account.spend
        return replace(account, events=int(stem.partition("-")[2]), spend=spend)

    def _open(self) -> dict[JournalName, list[Event]]:
        return self._journals.read(lambda name: name.owner == self._owner)
