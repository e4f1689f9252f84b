"""Digests that stay the same across releases, since cache keys are made of them."""

import hashlib
import json
from collections.abc import Mapping


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def digest(fields: Mapping[str, object]) -> str:
    """Digest canonical JSON. Unset fields are left out, so that adding one changes no old key."""
    present = {name: value for name, value in fields.items() if value is not None}
    return digest_bytes(json.dumps(present, sort_keys=True, separators=(",", ":")).encode())
