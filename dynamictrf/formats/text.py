"""Reading a user's file as text, however it was saved."""

import codecs
from pathlib import Path

from dynamictrf.errors import UserError


def read_text(path: Path) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, and end every line with `\\n`."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
