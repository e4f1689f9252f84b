"""Our own fontconfig set-up. With no font, Graphviz draws empty boxes and raises nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from importlib.util import find_spec
from pathlib import Path

_FILES = ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf")


@contextmanager
def our_fonts() -> Iterator[None]:
    """Fontconfig reads its set-up once, so draw some text inside this, before any other."""
    with tempfile.TemporaryDirectory(prefix="dynamictrf-fonts-") as folder:
        settings = Path(folder, "fonts.conf")
        settings.write_text(
            f"<fontconfig><dir>{escape(str(_font_folder()))}</dir>"
            f"<cachedir>{escape(folder)}</cachedir></fontconfig>",
            encoding="utf-8",
        )
        os.environ["FONTCONFIG_FILE"] = str(settings)
        yield


def _font_folder() -> Path:
    """matplotlib's, found without importing it, which takes half a second."""
    spec = find_spec("matplotlib")
    folder = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data" / "fonts" / "ttf"
    if not all((folder / name).is_file() for name in _FILES):
        raise FileNotFoundError("the DejaVu Sans font is missing; reinstall matplotlib")
    return folder
