"""The package as users get it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
ROOMS = ("flows", "tasks", "storage", "deployments")


def test_a_clone_without_symlinks_installs_every_file_under_one_name(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    junk = shutil.ignore_patterns("__pycache__", *ROOMS)
    for folder in ("dynamictrf", *ROOMS):
        shutil.copytree(ROOT / folder, source / folder, ignore=junk)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    expected = {
        file.relative_to(source).as_posix().removeprefix("dynamictrf/")
        for file in source.glob("*/**/*")
        if file.is_file()
    }
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile"]
    subprocess.run([*install, "--target", site, source], check=True)

    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "dynamictrf"}
    package = site / "dynamictrf"
    installed = {f.relative_to(package).as_posix() for f in package.rglob("*") if f.is_file()}
    assert installed == expected
    code = "import dynamictrf.flows.rebuild as flow; print(flow.__file__)"
    assert str(site) in subprocess.check_output([sys.executable, "-c", code], cwd=site, text=True)
