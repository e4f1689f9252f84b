"""Whose replies an experiment may use.

A cache key leaves the endpoint out, so one folder can hold the replies of several servers that
call their models by one name. An experiment sees only the rows from its own addresses.
"""

import asyncio
import json
from contextlib import suppress

from dynamictrf.errors import UserError
from dynamictrf.providers.opening import NO_KEY, Key, find_key, weights_fact
from dynamictrf.settings import Experiment
from dynamictrf.settings.addresses import canonical
from dynamictrf.settings.model import Model
from dynamictrf.storage.batches import OpenBatches
from dynamictrf.storage.folder import DamagedFileError
from dynamictrf.storage.store import Store

_FILE = "endpoints.json"  # for each model folder, the endpoints whose replies the experiment uses


def own_endpoints(store: Store, experiment: Experiment, folder: str) -> frozenset[str]:
    """Return the endpoints whose replies in a model's folder are this experiment's.

    Raises `UserError` if the experiment has replies from an endpoint that it no longer names.
    """
    model = experiment.model
    same = model.same_model_at if model.address in map(canonical, model.same_model_at) else []
    named = frozenset([model.endpoint, *same])
    earlier = used_endpoints(store, experiment.name, folder)
    if addresses_of(earlier) & addresses_of(named):
        return earlier | named
    if earlier and _has_bought(store, experiment.name, folder, earlier):
        before = max(earlier)
        raise UserError(
            f"The endpoint of {experiment.name} has changed from {before} to {model.endpoint}, "
            "and its stored replies came from the old one. Say under [model] which is true:\n"
            "  It is the same model, so keep the replies:\n"
            f"    same_model_at = {json.dumps([before, model.endpoint])}\n"
            "  It is another model, so ask it afresh:\n"
            f"    revision = {json.dumps(_next_revision(model.revision))}\n"
            "If this file is a copy that is to be a second experiment, give it its own `name`."
        )
    return named


async def require_same_weights(store: Store, model: Model, api_key: str | None) -> None:
    """Raise `UserError` if the server has loaded other weights than those that gave its replies.

    Only a server that has named its weights before is asked.
    """
    facts = await asyncio.to_thread(store.server_facts, model)
    if not (before := facts.get(weights_fact(model))):
        return
    from dynamictrf.providers.openai.servers import loaded_weights  # It loads the SDK.

    key = Key(NO_KEY, None)
    with suppress(UserError):  # Cached replies need no key.
        key = find_key(model, api_key)
    if (now := await loaded_weights(model, key)) and now != before:
        raise UserError(
            f"{model.endpoint} now serves {now}, but the stored replies of {model.name} came from "
            f"{before}.\nLoad those weights again, or ask the new ones afresh with another `name` "
            f"under [model], or with: revision = {json.dumps(_next_revision(model.revision))}\n"
            f"If the weights were only renamed, delete {facts.path}."
        )


def used_endpoints(store: Store, experiment: str, folder: str) -> frozenset[str]:
    """Return the endpoints that an experiment has used with a model's folder so far.

    Where there is no record of them, they are read from the replies that it bought.
    """
    if folder in (record := _read(store, experiment)):
        return frozenset(record[folder])
    if not store.has_ledger(experiment):
        return frozenset()
    batches = (batch for batch in _open_batches(store, experiment) if batch[0] == folder)
    found = {endpoint for _, endpoint in batches}
    for table in store.replies(folder).columns(["experiment", "endpoint"]):
        pairs = zip(*(column.to_pylist() for column in table.columns), strict=True)
        found.update(endpoint for buyer, endpoint in pairs if buyer == experiment and endpoint)
    if found:
        with suppress(OSError):  # A store that cannot be written is only slower to open.
            record_endpoints(store, experiment, folder, frozenset(found))
    return frozenset(found)


def record_endpoints(store: Store, experiment: str, folder: str, endpoints: frozenset[str]) -> None:
    record = _read(store, experiment)
    if record.get(folder) != sorted(endpoints):
        store.records(experiment).write_json(_FILE, record | {folder: sorted(endpoints)})


def addresses_of(endpoints: frozenset[str]) -> frozenset[str]:
    return frozenset(map(canonical, endpoints))


def _read(store: Store, experiment: str) -> dict[str, list[str]]:
    """Read the record. A damaged one counts as missing, and is made again from the replies."""
    with suppress(DamagedFileError):
        record = store.records(experiment).read_json(_FILE) or {}
        return {
            folder: urls
            for folder, urls in record.items()
            if isinstance(urls, list) and all(isinstance(url, str) for url in urls)
        }
    return {}


def _has_bought(store: Store, experiment: str, folder: str, endpoints: frozenset[str]) -> bool:
    """Tell whether these endpoints have answered. A mistyped address never has."""
    addresses = addresses_of(endpoints)
    batches = {(name, canonical(url)) for name, url in _open_batches(store, experiment)}
    return any((folder, address) in batches for address in addresses) or any(
        table.num_rows for table in store.replies(folder, addresses).tables()
    )


def _open_batches(store: Store, experiment: str) -> list[tuple[str, str]]:
    """List the model folder and the endpoint of each open batch."""
    with suppress(DamagedFileError):  # Whatever needs that batch names its file.
        return [(b.cache, b.model.endpoint) for b in OpenBatches(store.records(experiment)).read()]
    return []


def _next_revision(revision: str | None) -> str:
    return str(int(revision) + 1) if revision and revision.isdecimal() else "2"
