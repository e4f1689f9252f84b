"""Loading the prompts' templates, and checking a user's replacements for them."""

import tomllib
from functools import cache
from pathlib import Path
from string import Formatter

from dynamictrf.errors import UserError, unknown
from dynamictrf.readers.text import read_text

Templates = dict[str, str]
Wording = dict[str, Templates]

_SIZES = frozenset({"nodes", "last"})
_MATCHING_SIZES = _SIZES | {"hosts", "last_host", "tasks", "first_task"}


def load_wording(version: int, replacements: Path | None = None) -> Wording:
    """Return the `str.format` templates by table and key, with a user's file laid over them."""
    wording = {table: dict(templates) for table, templates in _built_in(version).items()}
    if replacements is None:
        return wording
    try:
        tables = tomllib.loads(read_text(replacements))
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{replacements} is not valid TOML: {error}.\nUse {_path(version)} as a model."
        ) from None
    try:
        if not tables:
            raise ValueError("there is no wording in this file.")
        for table, templates in tables.items():
            _replace(wording, table, templates)
    except ValueError as error:
        raise UserError(f"{replacements}: {error}\nUse {_path(version)} as a model.") from None
    return wording


def _path(version: int) -> Path:
    return Path(__file__).with_name(f"wording_{version}.toml")


@cache
def _built_in(version: int) -> Wording:
    return tomllib.loads(_path(version).read_text(encoding="utf-8"))


def _replace(wording: Wording, table: str, templates: object) -> None:
    """Check a user's templates for one table, and put them into `wording`."""
    if table not in wording:
        raise ValueError(unknown("table", table, wording))
    if not isinstance(templates, dict):
        raise ValueError(f"{table} must be a table, headed [{table}].")
    for key, template in templates.items():
        if key not in wording[table]:
            raise ValueError(f"in [{table}]: {unknown('key', key, wording[table])}")
        if key == "intro":
            needed, optional = frozenset[str](), _MATCHING_SIZES if table == "matching" else _SIZES
        else:
            needed, optional = _placeholders(wording[table][key]), frozenset()
        try:
            _check(template, needed, optional)
        except ValueError as error:
            raise ValueError(f"{key} in [{table}] {error}") from None
        # A reworded question also replaces its one-way form, unless that is reworded too.
        one_way = f"{key}_directed"
        if one_way in wording[table].keys() - templates.keys() and template != wording[table][key]:
            wording[table][one_way] = template
        wording[table][key] = template


def _check(template: object, needed: frozenset[str], optional: frozenset[str]) -> None:
    """Raise ValueError unless a template has every needed placeholder and no unknown one."""
    if not isinstance(template, str):
        raise ValueError(f"must be text in quotes, not {template!r}.")
    try:
        used = _placeholders(template)
    except ValueError:
        raise ValueError("has an unmatched brace. Write a literal brace twice.") from None
    if strange := used - needed - optional:
        allowed = _listed(needed | optional) or "no placeholder"
        raise ValueError(
            f"has {_listed(strange)}, but takes {allowed}. Write a literal brace twice."
        )
    if missing := needed - used:
        raise ValueError(f"lacks {_listed(missing)}, without which the prompt is incomplete.")


def _placeholders(template: str) -> frozenset[str]:
    """Return each placeholder as written, so that `{u:d}` or `{u.real}` is not taken for `{u}`."""
    return frozenset(
        name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
        for _, name, spec, conversion in Formatter().parse(template)
        if name is not None
    )


def _listed(names: frozenset[str]) -> str:
    return ", ".join(f"{{{name}}}" for name in sorted(names))
