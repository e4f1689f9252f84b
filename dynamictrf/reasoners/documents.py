"""Read JSON from a server that may send anything."""

import json
import re
from typing import Any

import orjson

Document = dict[str, Any]

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def parse(body: bytes | str) -> Any:
    """The JSON value, or else the text itself."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        text = body if isinstance(body, str) else body.decode(errors="replace")
    try:
        # A reply cut off inside a character is still a reply, but Parquet takes only real text.
        mended = _LONE_SURROGATE.sub("\ufffd", json.dumps(json.loads(text), ensure_ascii=False))
        return json.loads(mended)
    except (ValueError, RecursionError):
        return text


def table(value: Any) -> Document:
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[Document]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count(value: Any) -> int | None:
    """A token count, or None where the server gave no usable one."""
    if type(value) in (int, float) and 0 <= value < 2**31 and value == int(value):
        return int(value)
    return None


def words(*values: Any) -> str:
    return " ".join(str(value) for value in values if value)
