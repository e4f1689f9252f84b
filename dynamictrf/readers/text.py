"""Reading a user's file as bytes or text, and quoting its text in messages."""

import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterable
from pathlib import Path

from dynamictrf.errors import UserError

MAX_BYTES = 1_000_000_000
_CHUNK = 1 << 22
_ENCODINGS = [f"utf-{n}{order}" for n in (16, 32) for order in ("", "-le", "-be")]
_ENCODINGS += ["ascii", "utf-8", "utf-8-sig", "cp1252"]
_GARBLED = re.compile("Ã[\u00a0-\u00bf]")  # a letter of UTF-8, read as Windows-1252


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Read a file, and unpack it if it is gzipped. `limit` bounds its size before and after."""
    try:
        if (size := path.stat().st_size) > limit:
            raise too_large(path, limit)
        with path.open("rb") as file:
            data = _read_at_most(file, limit, too_large(path, limit), size)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as packed:
            return _read_at_most(packed, limit, too_large(path, limit, unpacked=True))
    except (OSError, EOFError, zlib.error):
        raise UserError(f"{path} is a damaged or unfinished gzip file. Get it again.") from None


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Read a text file, which may be gzipped."""
    return decode(read_bytes(path, limit), path)


def decode(data: bytes, path: Path) -> str:
    """Decode UTF-8, UTF-16, UTF-32, Windows-1252 or what XML declares, with `\\n` line ends."""
    allowed = None if data.startswith(b"<?xml") else _ENCODINGS
    import chardet  # It is slow to import, and most files are UTF-8.

    found = chardet.detect(data, include_encodings=allowed, max_bytes=len(data) + 1)
    try:
        text = data.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path} is damaged {error.encoding.upper()} text. Save it as UTF-8."
        ) from None
    if found["encoding"] == "Windows-1252" and _GARBLED.search(text):
        raise UserError(f"{path} mixes UTF-8 with another encoding. Save all of it as UTF-8.")
    # Files that were joined have marks in the middle, and DOS tools end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\x00\x1a")
    if "\x00" in text:
        raise UserError(f"{path} is not a text file. Save it as UTF-8 text.")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text


def clean(name: str) -> str:
    """Drop the differences that nobody can see: outer spaces, and how accents are stored."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name.encode(errors="replace").decode())
        name = name.replace("\u200b", "").replace("\u00a0", " ")
    return name.strip()


def quoted(text: str) -> str:
    """Quote a user's text for a message, cut to 60 characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def some(texts: Iterable[str], most: int = 8) -> str:
    """List the first few texts for a message, and count the rest."""
    items = list(texts)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(quoted, items[:most])) + more


def too_large(path: Path, limit: int, *, unpacked: bool = False) -> UserError:
    """Return the error for a file that is over a limit in bytes."""
    size = "unpacks to more than" if unpacked else "is larger than"
    return UserError(f"{path} {size} the limit of {limit / 1e6:,g} MB. Pass a part of it.")


def _read_at_most(file: io.BufferedIOBase, limit: int, refusal: UserError, size: int = 0) -> bytes:
    """Read a file to its end. The `size` bytes that it is known to have are read without a copy."""
    content = io.BytesIO(file.read(size))
    content.seek(0, io.SEEK_END)
    while chunk := file.read(_CHUNK):
        if content.tell() + len(chunk) > limit:
            raise refusal
        content.write(chunk)
    return content.getvalue()
