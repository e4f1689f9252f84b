import gc
import io
import os
import signal
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

_HOME = tempfile.TemporaryDirectory(prefix="prefect-home-", ignore_cleanup_errors=True)
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    PREFECT_HOME=_HOME.name,
    DYNAMICTRF_CACHE=f"{_HOME.name}/cache",
    PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
)
os.environ.pop("PREFECT_API_URL", None)
os.environ.pop("PREFECT_API_AUTH_STRING", None)
# A background job inherits an ignored Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "GEMINI_API_KEY", "GOOGLE_API_KEY"):
    os.environ.pop(variable, None)

# With PyTorch and Prefect loaded, a full collection walks millions of objects that never die.
gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def prefect():
    """One real server for all the tests that run flows."""
    from dynamictrf.server.connecting import using, wait_for_records
    from dynamictrf.server.launching import local_server

    with (
        local_server(ui=True) as server,
        using(server),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in server.client_variables.items():
            patch.setenv(name, value)
        yield server
        wait_for_records(timeout_s=2)


@pytest.fixture
def study(provider, tmp_path):
    from tests.support.study import Study

    return Study(provider, tmp_path)


@pytest.fixture
def workload(study):
    from tests.support.workload import Workload

    return Workload(study)


@pytest.fixture
def provider():
    from tests.support.provider import Provider

    with Provider() as server:
        yield server


@pytest.fixture
def cli(monkeypatch):
    """Run the real command line in this process."""
    from dynamictrf.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dynamictrf", *map(str, arguments)])
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code or 0, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def films(tmp_path):
    """Three hundred films by ten directors: too many edges to show whole."""
    rows = [(f"Film {n}", "directed_by", f"Director {n % 10}") for n in range(300)]
    rows += [(f"Film {n}", "has_genre", "Drama") for n in range(300)]
    rows += [("Alien", "directed_by", "Ridley Scott")]
    path = tmp_path / "films.tsv"
    path.write_text("".join("\t".join(row) + "\n" for row in rows))
    return path
