"""Finding fonts for pictures. With no font, Graphviz draws empty boxes and raises nothing."""

import os
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from html import escape
from importlib.util import find_spec
from pathlib import Path

ALL_FONTS = "_DYNAMICTRF_ALL_FONTS"  # Set in a worker that may use the machine's fonts too.

_FILES = ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf")
_SYSTEM_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "WINDOWSFONTDIR",
)
_SUFFIXES = (".ttf", ".otf", ".ttc", ".otc")
_PLACEHOLDERS = "*LastResort*"  # a font that has a box for every character


def needs_other_fonts(text: str) -> bool:
    """Return whether the text has characters that DejaVu Sans lacks."""
    return any(file != font_folder() / _FILES[0] for file in fonts_for(text).values())


def fonts_for(text: str) -> dict[str, Path | None]:
    """Map each visible character outside ASCII to a font file that has it, or to None."""
    if text.isascii():
        return {}
    return {c: font_with(c) for c in dict.fromkeys(text) if not c.isascii() and _has_ink(c)}


def font_obstacle(text: str) -> str | None:
    """Say why the text cannot be drawn on this machine, or return None if it can."""
    missing = [character for character, file in fonts_for(text).items() if file is None]
    if not missing:
        return None
    examples = ", ".join(f"U+{ord(c):04X} {unicodedata.name(c, '')}".strip() for c in missing[:2])
    more = f" and {len(missing) - 2:,} more" if len(missing) > 2 else ""
    return (
        f"no font on this machine has {examples}{more}. Install one that does, such as Noto "
        "(on Debian, fonts-noto-core or fonts-noto-cjk), or use a text TRF."
    )


def _has_ink(character: str) -> bool:
    is_selector = unicodedata.name(character, "").startswith("VARIATION SELECTOR")
    return unicodedata.category(character) not in ("Cf", "Zs") and not is_selector


@cache
def font_with(character: str) -> Path | None:
    """Return a font file that has the character, preferring DejaVu Sans."""
    ours = font_folder() / _FILES[0]
    if ord(character) in _characters(ours):
        return ours
    return next((file for file in system_fonts() if ord(character) in _characters(file)), None)


@cache
def system_fonts() -> list[Path]:
    """List the machine's font files, with regular sans-serif ones first."""
    windows = Path(os.environ.get("WINDIR", "C:/Windows"), "Fonts")
    folders = [windows if each == "WINDOWSFONTDIR" else Path(each) for each in _SYSTEM_FOLDERS]
    files = (file for folder in folders for file in folder.expanduser().rglob("*"))
    fonts = [f for f in files if f.suffix.lower() in _SUFFIXES and not f.match(_PLACEHOLDERS)]
    return sorted(fonts, key=lambda f: ("Sans" not in f.name, "Regular" not in f.name, f))


@cache
def _characters(file: Path) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        return frozenset(FT2Font(str(file)).get_charmap())
    except (OSError, RuntimeError):  # FreeType cannot read it, so Graphviz could not either.
        return frozenset()


@contextmanager
def our_fonts() -> Iterator[None]:
    """Point fontconfig at our fonts.

    It reads its configuration only once, so the process must draw its first text inside this block.
    """
    folders = [str(font_folder()), *(_SYSTEM_FOLDERS if os.environ.get(ALL_FONTS) else ())]
    listed = "".join(f"<dir>{escape(folder)}</dir>" for folder in folders)
    listed += f"<selectfont><rejectfont><glob>{_PLACEHOLDERS}</glob></rejectfont></selectfont>"
    with tempfile.TemporaryDirectory(prefix="dynamictrf-fonts-") as scratch:
        settings = Path(scratch, "fonts.conf")
        settings.write_text(
            f"<fontconfig>{listed}<cachedir>{escape(scratch)}</cachedir></fontconfig>",
            encoding="utf-8",
        )
        os.environ["FONTCONFIG_FILE"] = str(settings)
        yield


@cache
def font_folder() -> Path:
    """Find matplotlib's font folder without importing it, which takes half a second."""
    spec = find_spec("matplotlib")
    folder = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data" / "fonts" / "ttf"
    if not all((folder / name).is_file() for name in _FILES):
        raise FileNotFoundError("the DejaVu Sans font is missing; reinstall matplotlib")
    return folder
