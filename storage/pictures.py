"""Drawn pictures, by identity. The first PNG stored is the one sent from then on."""

from dataclasses import dataclass

from dynamictrf.console import notice
from dynamictrf.storage.folder import Folder

_PNG_END = b"IEND\xaeB`\x82"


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
