"""What counts against an experiment's caps.

That is its own ledger, the ledgers of the files that it was renamed or copied from, and the calls
that were bought before the model had prices.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from dynamictrf.console import notice
from dynamictrf.digest import digest
from dynamictrf.engine.budget import is_capped
from dynamictrf.engine.endpoints import addresses_of, used_endpoints
from dynamictrf.settings import Experiment
from dynamictrf.settings.addresses import canonical
from dynamictrf.settings.experiment import experiments_in
from dynamictrf.settings.operations import Schedule
from dynamictrf.storage.folder import DamagedFileError
from dynamictrf.storage.journal import owner_of
from dynamictrf.storage.ledger import Account, Ledger, Spend
from dynamictrf.storage.store import Store

_SHARED = "shared-cap"  # a folder with an empty file for each experiment that shares the cap
_REPRICED = "repriced.json"
_USAGE = ["experiment", "endpoint", "cost_usd", "seconds", "request", "sample", "created_at"]
_USAGE += ["input_tokens", "output_tokens", "reasoning_tokens"]


class Cap:
    """Adds up the spending that `budget_usd` and `max_calls` limit."""

    def __init__(self, store: Store, experiment: Experiment, ledger: Ledger) -> None:
        self._store, self._experiment = store, experiment
        self._records = store.records(experiment.name)
        self._ledgers = {experiment.name: ledger}
        self._repriced = Spend(), Spend()  # the spending with unpriced calls, and their price
        self._recorded = False
        each_run = experiment.schedule or Schedule(cron="")
        run_caps = each_run.budget_usd, each_run.max_calls
        self._capped = is_capped(experiment.model) or run_caps != (None, None)

    def shared_with(self) -> list[str]:
        """Name the other experiments whose spending counts against this one's caps."""
        if not self._capped:
            return []
        if self._originals is not None and not self._recorded:
            return sorted(self._originals)
        return sorted((self._records / _SHARED).names())

    def owners(self) -> set[str]:
        """Return the owners of the journals and claims that count against the caps."""
        return set(map(owner_of, [self._experiment.name, *self.shared_with()]))

    def accounts(self) -> dict[str, Account]:
        """Return the accounts by journal id, with one more that prices the unpriced calls."""
        names = [self._experiment.name, *self.shared_with()]
        accounts: dict[str, Account] = {}
        for name in names:
            if name not in self._ledgers:
                self._ledgers[name] = self._store.ledger(name)
            accounts |= self._ledgers[name].accounts()
        unpriced = Spend.total(a.spend for a in accounts.values() if a.spend.unpriced_calls)
        if unpriced.calls and self._experiment.model.priced:
            if self._repriced[0] != unpriced:
                self._repriced = unpriced, self._price(names, unpriced)
            accounts["repriced"] = replace(Account.of([]), spend=self._repriced[1])
        return accounts

    def spent(self) -> Spend:
        return Spend.total(account.spend for account in self.accounts().values())

    def record_sharing(self) -> None:
        """Before an experiment's first call, link it both ways with those that share its cap."""
        if self._originals is None or self._recorded:
            return
        name, shared = self._experiment.name, self._records / _SHARED
        for other in set(shared.names()) - self._originals:  # It has been given a name since.
            (self._store.records(other) / _SHARED).delete(name)
            shared.delete(other)
        for other in self._originals:
            (self._store.records(other) / _SHARED).write(name, b"")
            shared.write(other, b"")
        self._recorded = True
        if self._originals and self._capped:
            notice(
                f"{self._experiment.named_after} has no `name`, and seems to be "
                f"{' or '.join(sorted(self._originals))} renamed or copied, so they share one cap. "
                "To keep the routers too, set `name` to the old one. For a cap of its own, set "
                "a new one."
            )

    @cached_property
    def _originals(self) -> set[str] | None:
        """The experiments that this file may be renamed or copied from, and any that share their
        cap. None once the experiment has a ledger, since its links are recorded by then."""
        store, experiment = self._store, self._experiment
        if store.has_ledger(experiment.name):
            return None
        if experiment.named_after is None:
            return set()
        others = [name for name in store.experiments() if store.has_ledger(name)]
        beside = experiments_in(Path(experiment.named_after).parent) if others else {}
        # A file of the old name that asks another model is a new one, in a renamed file's place.
        alike = {name: other for name, other in beside.items() if _asks_alike(experiment, other)}
        found = {
            name
            for name in others
            if (_is_copy(experiment, alike[name]) if name in alike else self._same_model(name))
        }
        linked = (other for name in found for other in (store.records(name) / _SHARED).names())
        return found.union(linked) - {experiment.name}

    def _same_model(self, other: str) -> bool:
        """Tell whether another experiment has asked a model of this name at this address."""
        model = self._experiment.model
        ours = {model.address, *map(canonical, model.same_model_at)}
        folders = self._store.model_folders(model.name)
        return any(ours & addresses_of(used_endpoints(self._store, other, f)) for f in folders)

    def _price(self, names: list[str], unpriced: Spend) -> Spend:
        """Price the unpriced calls, and save the result to spare later commands the reading."""
        model = self._experiment.model
        key = digest({"of": repr((names, unpriced, model.name, model.address, model.prices))})
        with suppress(DamagedFileError):
            saved = self._records.read_json(_REPRICED, fields=["key", "usd", "calls"])
            if saved and saved["key"] == key:
                return Spend(usd=saved["usd"], unpriced_calls=-saved["calls"])
        usd, calls = self._price_replies(names, unpriced.unpriced_calls)
        with suppress(OSError):
            self._records.write_json(_REPRICED, {"key": key, "usd": usd, "calls": calls})
        return Spend(usd=usd, unpriced_calls=-calls)

    def _price_replies(self, names: list[str], unpriced: int) -> tuple[float, int]:
        """Return the dollars at today's prices, and the number of calls that they stand for.

        Replies of another model at another address stay unpriced. A call that left no reply counts
        as the longest prompt seen, or a picture if none is, with `max_tokens` of output.
        """
        model, store = self._experiment.model, self._store
        same_name, seen = store.model_folders(model.name), set()
        usd, others, longest = 0.0, 0, 0
        for folder in store.model_folders():
            for table in store.replies(folder).columns(_USAGE, set_aside=True):
                for row in table.to_pylist():
                    call = row["request"], row["sample"], row["created_at"]
                    ours = row["experiment"] in names and row["cost_usd"] is None
                    if not ours or call in seen:
                        continue
                    seen.add(call)
                    if folder not in same_name and canonical(row["endpoint"]) != model.address:
                        others += 1
                        continue
                    written = row["output_tokens"] + row["reasoning_tokens"]
                    # A batch's replies are not timed.
                    usd += model.cost(row["input_tokens"], written, batch=row["seconds"] is None)
                    longest = max(longest, row["input_tokens"])
        longest = longest or model.service.most_picture_tokens
        usd += max(0, unpriced - len(seen)) * model.cost(longest, model.max_tokens or 0)
        return usd, max(0, unpriced - others)


def _asks_alike(one: Experiment, other: Experiment) -> bool:
    """Tell whether two files name one model at one address."""
    return (one.model.name, one.model.address) == (other.model.name, other.model.address)


def _is_copy(one: Experiment, other: Experiment) -> bool:
    """Tell whether two files have the same probe questions, though maybe more of them."""
    first, second = (each.probe.questions.model_dump(exclude={"per_task"}) for each in (one, other))
    return first == second
