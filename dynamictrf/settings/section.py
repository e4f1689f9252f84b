"""The base of every table in an experiment file."""

import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from dynamictrf.errors import unknown

STORED = {"stored": True}


class Section(BaseModel):
    # A rejected value may be a key pasted in by mistake, so pydantic must not repeat it.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return data

    @field_validator("*", mode="wrap")
    @classmethod
    def _no_boolean_as_number(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        value = validate(given)
        if _became_number(given, value):
            raise ValueError("It takes a number, and not true or false.")
        return value


def _became_number(given: Any, value: Any) -> bool:
    if isinstance(given, list | tuple) and isinstance(value, list | tuple):
        return any(map(_became_number, given, value))
    if isinstance(given, dict) and isinstance(value, dict):
        return any(map(_became_number, given.values(), value.values()))
    return isinstance(given, bool) and type(value) in (int, float)


def limited(most: float, least: float = -math.inf) -> AfterValidator:
    """Bound a number. Settings that are read from the store, with `STORED`, are not checked."""

    def check(value: float | None, info: ValidationInfo) -> float | None:
        if value is not None and not least <= value <= most and info.context != STORED:
            raise ValueError(
                f"It can be at most {most:,}." if value > most else f"It must be at least {least}."
            )
        return value

    return AfterValidator(check)


def beside_the_file(path: str, info: ValidationInfo) -> str:
    """Resolve a path against the experiment file, since workers run in another folder."""
    if "://" in path:
        return path
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return str((folder / Path(path).expanduser()).resolve())


def folder_or_hub_name(name: str, info: ValidationInfo) -> str:
    """Return the absolute path if the name is a folder beside the file, or else the name."""
    path = beside_the_file(name, info)
    return path if Path(path).is_dir() else name


Location = Annotated[str, AfterValidator(beside_the_file)]
