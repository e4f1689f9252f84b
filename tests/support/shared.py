"""Public data that is not part of the project. Tests that need it skip without it."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("DYNAMICTRF_DATA", Path(__file__).parents[3] / "shared" / "data"))


def public_data(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in the folder that DYNAMICTRF_DATA names")
    return DATA / name
