"""The store's layout and format version. docs/store.md describes the files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dynamictrf.console import notice
from dynamictrf.digest import digest
from dynamictrf.errors import UserError
from dynamictrf.storage.claims import Claims
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.journal import Journals
from dynamictrf.storage.ledger import Ledger
from dynamictrf.storage.replies import Replies

_PNG_END = b"IEND\xaeB`\x82"

FORMAT = 1


@dataclass(frozen=True)
class Pictures:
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
        """Return the stored PNG, which is another writer's if that came first."""
        self.folder.write(_name(identity), png, replace=False)
        return self.get(identity) or png


def _name(identity: str) -> str:
    return f"{identity[:2]}/{identity}.png"


class Store:
    """Opening a store writes nothing."""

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

    def replies(self, shelf: str) -> Replies:
        return Replies(self.root, shelf, self.journals)

    def ledger(self, experiment: str) -> Ledger:
        return Ledger(experiment, self.root, self.journals, self.replies)


def shelf_name(identity: Mapping[str, object]) -> str:
    """The folder for the replies of one model with one set of sampling settings."""
    name = re.sub(r"[^a-z0-9]+", "-", str(identity.get("name", "")).lower().rpartition("/")[2])
    return f"{name[:40].strip('-') or 'model'}-{digest(identity)[:12]}"
