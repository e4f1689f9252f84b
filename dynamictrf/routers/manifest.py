"""`router.json`, which every saved router has: its format version, its kind and its numbers."""

import json
from pathlib import Path
from typing import Any

from dynamictrf.errors import UserError

FORMAT_VERSION = 1
FILE_NAME = "router.json"
NETWORK_FOLDER = "router-network"  # Only an encoder has one.


def write_manifest(folder: Path, kind: str, fields: dict[str, Any]) -> None:
    """Call this last: a folder without a manifest is not a router."""
    folder.mkdir(parents=True, exist_ok=True)
    content = {"format_version": FORMAT_VERSION, "kind": kind} | fields
    partial = folder / f"{FILE_NAME}.partial"
    partial.write_text(json.dumps(content, allow_nan=False, separators=(",", ":")), "utf-8")
    partial.replace(folder / FILE_NAME)


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / FILE_NAME
    if not path.is_file():
        raise UserError(
            f"{folder} is not a router's folder: it has no {FILE_NAME}.\n"
            "Make one with: dynamictrf fit OUTCOMES --out DIR"
        )
    content: dict[str, Any] = json.loads(path.read_bytes())
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"The router in {folder} has format version {content['format_version']}, and this "
            f"release reads up to {FORMAT_VERSION}.\nUpgrade dynamictrf to use it."
        )
    return content
