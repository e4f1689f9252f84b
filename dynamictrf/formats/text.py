"""Reading a user's file as bytes or text, however it was saved."""

import codecs
import gzip
import io
import zlib
from pathlib import Path

from dynamictrf.errors import UserError

MAX_BYTES = 1_000_000_000
_CHUNK = 1 << 22
# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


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
    wide = _wide_encoding(data)
    try:
        text = data.decode(wide or "utf-8")
    except UnicodeDecodeError:
        if wide:
            raise UserError(f"{path} is damaged {wide.upper()} text. Save it as UTF-8.") from None
        text = _mixed(data)
    # Files that were joined have marks in the middle, and DOS tools end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\x00\x1a")
    if "\x00" in text:
        raise UserError(f"{path} is not a text file. Save it as UTF-8 text.")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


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


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows by the zero half of each digit, comma and line end.
    even, odd = data[:4096:2].count(0), data[1:4096:2].count(0)
    if len(data) % 2 or max(even, odd) <= max(4 * min(even, odd), len(data[:4096]) // 20):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _mixed(data: bytes) -> str:
    """Decode line by line, since rows added in Windows-1252 can follow rows in UTF-8."""

    def line_text(line: bytes) -> str:
        try:
            return line.decode()
        except UnicodeDecodeError:
            return line.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")

    return "".join(map(line_text, io.BytesIO(data)))
