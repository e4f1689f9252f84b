"""Optional dependencies: find out whether they are there without importing them."""

from importlib.util import find_spec

from dynamictrf.errors import UserError

_MODULES = {"torch": ("torch", "transformers", "accelerate", "peft"), "dask": ("prefect_dask",)}


def has_extra(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES[extra])


def require_extra(extra: str, needed_by: str) -> None:
    if not has_extra(extra):
        raise UserError(
            f"{needed_by} needs the {extra!r} extra, which is not installed.\n"
            f'Install it from the checkout with: pip install ".[{extra}]"'
        )
