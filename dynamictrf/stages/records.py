"""Reading the stages' records, which a crash or a user may have damaged."""

from collections.abc import Collection
from typing import Any

from dynamictrf.errors import UserError
from dynamictrf.storage.folder import DamagedFileError, Folder


class DamagedVersionError(UserError):
    """A file of a version is missing or unreadable. Training publishes a whole one."""


def read_record(folder: Folder, name: str, fields: Collection[str]) -> dict[str, Any] | None:
    """Read a JSON object with these fields. Return None if the file is missing or damaged."""
    try:
        record: dict[str, Any] | None = folder.read_json(name, fields=fields)
    except DamagedFileError:
        return None
    return record
