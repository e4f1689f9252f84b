"""Reading a user's file as bytes or text, however it was saved."""

import codecs
import gzip
import io
import unicodedata
import zlib
from collections.abc import Iterable
from pathlib import Path

import chardet

from dynamictrf.errors import UserError

MAX_BYTES = 1_000_000_000
_CHUNK = 1 << 22
_UNICODE = [f"utf-{form}" for form in ("8", "16", "16-le", "16-be", "32", "32-le", "32-be")]


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The file's content, unpacked if it is gzipped. `limit` bounds it both before and after."""
    try:
        if path.stat().st_size > limit:
            raise too_large(path, limit)
        with path.open("rb") as file:
            data = _read_at_most(file, limit, too_large(path, limit))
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
    return decode(read_bytes(path, limit), path)


def decode(data: bytes, path: Path) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252, and end every line with `\\n`."""
    found = chardet.detect(data, include_encodings=_UNICODE, no_match_encoding="utf-8")
    try:
        text = data.decode(found["encoding"] or "utf-8", "dynamictrf.cp1252")
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path} is damaged {error.encoding.upper()} text. Save it as UTF-8."
        ) from None
    # Files that were joined have marks in the middle, and DOS tools end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\x00\x1a")
    if "\x00" in text:
        raise UserError(f"{path} is not a text file. Save it as UTF-8 text.")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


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
    size = "unpacks to more than" if unpacked else "is larger than"
    return UserError(f"{path} {size} the limit of {limit / 1e6:,g} MB. Pass a part of it.")


def _read_at_most(file: io.BufferedIOBase, limit: int, refusal: UserError) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(_CHUNK):
        if content.tell() + len(chunk) > limit:
            raise refusal
        content.write(chunk)
    return content.getvalue()


def _rest_of_line_in_cp1252(error: UnicodeError) -> tuple[str, int]:
    """A detector gives a file one encoding, but rows added in Windows-1252 can follow UTF-8."""
    if not isinstance(error, UnicodeDecodeError) or error.encoding != "utf-8":
        raise error
    end = error.object.find(b"\n", error.start) + 1 or len(error.object)
    return error.object[error.start : end].decode("cp1252", "replace"), end


codecs.register_error("dynamictrf.cp1252", _rest_of_line_in_cp1252)
