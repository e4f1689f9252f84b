"""The package as users get it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
ROOMS = ("flows", "tasks", "storage", "deployments")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Where the package is installed from a clone without symlinks, and the files that it needs."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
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
    return site, expected


def test_a_clone_without_symlinks_installs_every_file_under_one_name(installed):
    site, expected = installed
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "dynamictrf"}
    package = site / "dynamictrf"
    installed = {f.relative_to(package).as_posix() for f in package.rglob("*") if f.is_file()}
    assert installed == expected
    code = "import dynamictrf.flows.rebuild as flow; print(flow.__file__)"
    assert str(site) in subprocess.check_output([sys.executable, "-c", code], cwd=site, text=True)


def test_a_plugin_outside_the_checkout_runs_on_the_installed_package(installed, study, prefect):
    folder, manual = study.file.parent, (ROOT / "docs/extending.md").read_text()
    where = "\nimport dynamictrf\nprint('loaded with', dynamictrf.__file__)\n"
    (folder / "mine.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1] + where)
    study.set(plugins=["mine.py"], probe={"trfs": ["dashes", "neato+dashes"], "k": 1})
    study.questions(tasks=["girth", "route"], families=["wheel", "barabasi_albert"])
    command = [sys.executable, "-m", "dynamictrf", "run", study.file]
    for _ in range(2):
        environment = os.environ | {"PYTHONPATH": str(installed[0])}
        ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        assert f"loaded with {installed[0]}" in ran.stderr
        assert "girth" in (folder / "store/experiments/acme/report/report.html").read_text()
        assert len(study.provider.calls) == 8 + 4
