"""The base of every table in an experiment file."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator

from dynamictrf.errors import unknown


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


def beside_the_file(path: str, info: ValidationInfo) -> str:
    """Make a path absolute: workers run in a temporary folder."""
    if "://" in path:
        return path
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return str((folder / Path(path).expanduser()).resolve())


def folder_or_hub_name(name: str, info: ValidationInfo) -> str:
    path = beside_the_file(name, info)
    return path if Path(path).is_dir() else name


Location = Annotated[str, AfterValidator(beside_the_file)]
