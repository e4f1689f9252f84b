"""Merging small parts and their accounts, so that single asks leave no pile of files.

    write the merged part -> write its account -> delete the old parts -> delete the old accounts

Both new files name every journal that they replace, and the ledger counts none of those again. So
a reader may look, and a kill may come, between any two steps. The next merge deletes what is left.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress

from dynamictrf.storage.claims import Claims
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.index import FULL_PART_EVENTS
from dynamictrf.storage.journal import new_id
from dynamictrf.storage.ledger import Account, Ledger
from dynamictrf.storage.lock import Lock, LockedError
from dynamictrf.storage.replies import Replies

MERGE_AT = 12  # small accounts


def lock_parts(root: Folder, purpose: str) -> Lock:
    """Return the lock that whoever rewrites a store's parts must hold."""
    return Lock(root / "locks" / "parts", purpose)


def merge_small_parts(root: Folder, ledger: Ledger, cache: Replies, claims: Claims) -> None:
    """Merge an experiment's small parts in one cache, if there are enough of them.

    If another merge is under way, or the store cannot be written, a later purchase does it.
    """
    with suppress(LockedError, OSError):
        if len(_small_accounts(ledger, cache)) < MERGE_AT:
            return
        with lock_parts(root, "a merge of small files") as lock:
            ledger.audit()  # It finds a merged part whose account a kill kept from being written.
            while not lock.lease.lost and (group := _next_group(ledger, cache, claims)):
                if not _merge(ledger, cache, group):
                    break
            _delete_replaced(ledger, cache)


def _small_accounts(ledger: Ledger, cache: Replies) -> dict[str, Account]:
    """Return the small accounts that have their whole part in this cache, or no replies."""
    parts = set(cache.part_names())
    return {
        journal: account
        for journal, account in ledger.accounts().items()
        if account.events < FULL_PART_EVENTS and _has_its_part(journal, account, parts)
    }


def _has_its_part(journal: str, account: Account, parts: Collection[str]) -> bool:
    return not account.spend.replies or f"{account.stem(journal)}.parquet" in parts


def _next_group(ledger: Ledger, cache: Replies, claims: Claims) -> dict[str, Account]:
    """Choose finished accounts that together fill one part at most, or just over."""
    # An account that is there before this look at the writers, and unchanged after it, is final.
    before = _small_accounts(ledger, cache)
    writing = {claim.journal.id for claim in claims.live().values()} | ledger.unfinished()
    after = ledger.accounts()
    final = [j for j, account in before.items() if j not in writing and after.get(j) == account]
    if len(final) < MERGE_AT:
        return {}
    group, events = {}, 0
    for journal in sorted(final, key=lambda journal: before[journal].events):
        group[journal] = before[journal]
        if (events := events + before[journal].events) >= FULL_PART_EVENTS:
            break
    return group


def _merge(ledger: Ledger, cache: Replies, group: dict[str, Account]) -> bool:
    """Write one part and one account for the group. Return False if a part proves unreadable."""
    merged, journal = Account.merged(group), new_id()
    parts = [f"{account.stem(j)}.parquet" for j, account in group.items() if account.spend.replies]
    if parts and not cache.join_parts(parts, merged.stem(journal), {"account": merged.to_json()}):
        return False
    ledger.write(journal, merged)
    return True


def _delete_replaced(ledger: Ledger, cache: Replies) -> None:
    """Delete the files that merged ones stand for, unless the merged part has been lost."""
    parts = set(cache.part_names())
    replaced: dict[str, int] = {}
    for journal, account in ledger.accounts().items():
        if account.replaces and _has_its_part(journal, account, parts):
            replaced |= account.replaces
    _delete(cache.folder, list(parts), ".parquet", replaced)
    _delete(ledger.folder, ledger.folder.names(), ".json", replaced)


def _delete(folder: Folder, files: Sequence[str], suffix: str, replaced: dict[str, int]) -> None:
    def is_replaced(file: str) -> bool:
        journal, _, events = file.removesuffix(suffix).partition("-")
        return events.isdecimal() and int(events) <= replaced.get(journal, -1)

    folder.each(folder.delete, list(filter(is_replaced, files)))
