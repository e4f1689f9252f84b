"""The store's layout and format version. docs/store.md describes the files."""

import re
from collections import UserDict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dynamictrf.console import notice
from dynamictrf.digest import digest
from dynamictrf.errors import UserError
from dynamictrf.settings.model import Model
from dynamictrf.storage.claims import Claims
from dynamictrf.storage.folder import DamagedFileError, Folder
from dynamictrf.storage.journal import Journals, owner_of
from dynamictrf.storage.ledger import Ledger
from dynamictrf.storage.replies import Replies

_PNG_END = b"IEND\xaeB`\x82"

FORMAT = 1
# What a store has at its top. The user's own files may lie beside these.
ENTRIES = (
    "store.json",
    "claims",
    "damaged",
    "experiments",
    "index",
    "journals",
    "locks",
    "pictures",
    "replies",
    "servers",
    "set-aside",
)


@dataclass(frozen=True)
class Pictures:
    """The PNGs that have been drawn, by identity."""

    folder: Folder

    def get(self, identity: str) -> bytes | None:
        name = _name(identity)
        png = self.folder.read(name)
        if png is None or png.endswith(_PNG_END):
            return png
        notice(f"{self.folder}/{name} is cut short. It will be drawn again.")
        self.folder.delete(name)
        return None

    def put(self, identity: str, png: bytes) -> bytes:
        """Store a PNG and return the stored one, which is another writer's if that came first."""
        self.folder.write(_name(identity), png, replace=False)
        return self.get(identity) or png


def _name(identity: str) -> str:
    return f"{identity[:2]}/{identity}.png"


class SavedFacts(UserDict[str, Any]):
    """What calls have shown about a server, saved so that no later command pays to learn it."""

    def __init__(self, folder: Folder, name: str) -> None:
        super().__init__()
        self._folder, self._name = folder, name
        self.path = f"{folder}/{name}"
        with suppress(DamagedFileError):
            self.data = folder.read_json(name) or {}

    def __setitem__(self, fact: str, value: Any) -> None:
        if self.data.get(fact) != value:
            self.data[fact] = value
            with suppress(OSError):
                self._folder.write_json(self._name, self.data)


class Store:
    """The folder that holds replies, pictures and experiments. Opening it writes nothing."""

    def __init__(self, location: str) -> None:
        self.root = Folder.at(location)
        if self.root.local and self.root.local.is_file():
            raise UserError(f"The store {location} is a file. Set store to a folder.")
        try:
            remedy = "Delete it to have it written again, unless a newer release made the store."
            found = (self.root.read_json("store.json", remedy, ["format"]) or {}).get(
                "format", FORMAT
            )
        except OSError as error:
            raise UserError(f"Cannot open the store {location}: {error}") from None
        if found > FORMAT:
            raise UserError(
                f"The store {location} has format {found}, and this release reads up to {FORMAT}. "
                "Upgrade dynamictrf."
            )
        self.pictures = Pictures(self.root / "pictures")
        self.journals = Journals(self.root / "journals")
        self.claims = Claims(self.root / "claims")

    def create(self) -> None:
        self.root.write_json("store.json", {"format": FORMAT}, replace=False)

    def experiments(self) -> list[str]:
        return (self.root / "experiments").names()

    def records(self, experiment: str) -> Folder:
        return self.root / "experiments" / experiment

    def model_folders(self, model_name: str | None = None) -> list[str]:
        """List the folders of replies: all of them, or those of one model under any settings."""
        folders = sorted((self.root / "replies").names())
        slug = model_name and _slug(model_name)
        return [folder for folder in folders if slug in (None, folder.rpartition("-")[0])]

    def replies(self, folder: str, addresses: frozenset[str] | None = None) -> Replies:
        """Open a model's replies: those from these canonical addresses, or else all."""
        return Replies(self.root, folder, self.journals, addresses)

    def server_facts(self, model: Model) -> SavedFacts:
        """Open what is known about the server that serves this model."""
        server = digest({"address": model.address, "model": model.name})
        return SavedFacts(self.root / "servers", f"{server}.json")

    def has_ledger(self, experiment: str) -> bool:
        """Tell whether an experiment has ever sent a call."""
        return bool((self.records(experiment) / "ledger").names()) or any(
            name.startswith(owner_of(experiment)) for name in (self.root / "journals").names()
        )

    def ledger(self, experiment: str) -> Ledger:
        return Ledger(experiment, self.root, self.journals, self.replies)


def model_folder_name(identity: Mapping[str, object]) -> str:
    """Name the folder for the replies of one model with one set of sampling settings."""
    return f"{_slug(str(identity.get('name', '')))}-{digest(identity)[:12]}"


def _slug(model_name: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", model_name.lower().rpartition("/")[2])
    return name[:40].strip("-") or "model"
