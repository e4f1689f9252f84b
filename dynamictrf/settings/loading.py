"""Reading an experiment file."""

import re
import tomllib
import unicodedata
from pathlib import Path

from pydantic import ValidationError

from dynamictrf.errors import UserError
from dynamictrf.formats.text import read_text
from dynamictrf.settings.experiment import Experiment


def load_experiment(path: str | Path) -> Experiment:
    """Read and check an experiment file. Its paths are relative to it; its name is the default."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist. Write one with: dynamictrf init {path}")
    text = read_text(path)
    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.{_toml_hint(text, error)}") from None
    data.setdefault("name", re.sub(r"[^\w. -]|^\W", "_", unicodedata.normalize("NFC", path.stem)))
    try:
        return Experiment.model_validate(data, context={"folder": path.resolve().parent})
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """One line a fault, each starting with the setting's name."""
    lines = []
    for fault in error.errors():
        place = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "value_error":
            reason = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            reason = "This setting is required."
        elif "key" in place or isinstance(fault["input"], dict | list):
            reason = f"{fault['msg']}."
        else:
            reason = f"{fault['msg']}, not {fault['input']!r}."
        lines.append(f"{place}: {reason}" if place else reason)
    return "\n".join(lines)


def _toml_hint(text: str, error: Exception) -> str:
    place = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if re.search("[“”‘’]", line):
        return ' Replace the curly quotes with straight ones (").'
    if "\u00a0" in line:
        return " Replace the non-breaking spaces with plain ones."
    if "\\" in line:
        return " Put a path with backslashes in single quotes."
    if re.search(r"=\s*\d+,\d", line):
        return " Write numbers with a decimal point and no thousands separator."
    return ""
