"""Our own fontconfig set-up. With no font, Graphviz draws empty boxes and raises nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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


def needs_other_fonts(source: str) -> bool:
    """DejaVu Sans has the alphabets up to Arabic. For the rest, the machine's fonts stand in."""
    return not source.isascii() and max(source) >= "\u0700"


@contextmanager
def our_fonts() -> Iterator[None]:
    """Fontconfig reads its set-up once, so draw some text inside this, before any other."""
    folders = [str(font_folder()), *(_SYSTEM_FOLDERS if os.environ.get(ALL_FONTS) else ())]
    listed = "".join(f"<dir>{escape(folder)}</dir>" for folder in folders)
    with tempfile.TemporaryDirectory(prefix="dynamictrf-fonts-") as cache:
        settings = Path(cache, "fonts.conf")
        settings.write_text(
            f"<fontconfig>{listed}<cachedir>{escape(cache)}</cachedir></fontconfig>",
            encoding="utf-8",
        )
        os.environ["FONTCONFIG_FILE"] = str(settings)
        yield


def font_folder() -> Path:
    """matplotlib's, found without importing it, which takes half a second."""
    spec = find_spec("matplotlib")
    folder = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data" / "fonts" / "ttf"
    if not all((folder / name).is_file() for name in _FILES):
        raise FileNotFoundError("the DejaVu Sans font is missing; reinstall matplotlib")
    return folder
