"""The folder for what dynamictrf keeps outside any store, and can do without."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Return the folder that `DYNAMICTRF_CACHE` names, or else one in the user's cache."""
    return Path(os.environ.get("DYNAMICTRF_CACHE") or user_cache_path("dynamictrf"))
