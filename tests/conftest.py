import gc
import io
import os
import pickle
import signal
import sys
import tempfile
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from dataclasses import dataclass, fields
from functools import cache, partial
from pathlib import Path

import certifi
import pytest
import typer.main

_HOME = tempfile.TemporaryDirectory(prefix="prefect-home-", ignore_cleanup_errors=True)
# Each HTTP client reads the trusted certificates, which takes 35 ms for the usual bundle.
_ONE_CERTIFICATE = Path(_HOME.name, "certificate.pem")
_ONE_CERTIFICATE.write_text("".join(certifi.contents().partition("-----END CERTIFICATE-----")[:2]))
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    PREFECT_HOME=_HOME.name,
    DYNAMICTRF_CACHE=f"{_HOME.name}/cache",
    PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
    PREFECT_API_SSL_CERT_FILE=str(_ONE_CERTIFICATE),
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
# No test cuts the power, so none needs to wait for the disk. A bad descriptor still fails.
os.fsync, os.O_DSYNC = os.fstat, 0
# Typer builds every command's parser again for each call, which takes 25 ms.
typer.main.get_command = cache(typer.main.get_command)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Put the files with flows first, so that in `make test` only one worker starts a server."""
    if not any(item.get_closest_marker("slow") for item in items):
        with_flows = {item.path for item in items if "prefect" in item.fixturenames}
        items.sort(key=lambda item: item.path not in with_flows)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Spare a test the certificates, unless it may download, and the next one its objects."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("slow"):
            patch.setenv("SSL_CERT_FILE", str(_ONE_CERTIFICATE))
        result = yield
    gc.collect(1)
    gc.freeze()
    return result


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def prefect(request):
    """One real server for all the tests that run flows."""
    from dynamictrf.server.connecting import using, wait_for_records
    from dynamictrf.server.launching import local_server

    unused = ["REGISTER_BLOCKS_ON_START"]  # Saving a block registers its type.
    if not any(item.get_closest_marker("slow") for item in request.session.items):
        polling = ("SCHEDULER", "LATE_RUNS", "FOREMAN", "PAUSE_EXPIRATIONS", "TRIGGERS")
        polling += ("CANCELLATION_CLEANUP", "CLEANUP_RECONCILER", "REPOSSESSOR")
        unused += [f"SERVICES_{service}_ENABLED" for service in polling]
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name in unused:
                patch.setenv(f"PREFECT_SERVER_{name}", "false")
            server = stack.enter_context(local_server(ui=True))
        stack.enter_context(using(server))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in server.client_variables.items():
            patch.setenv(name, value)
        yield server
        wait_for_records(timeout_s=2)


@pytest.fixture(scope="session", autouse=True)
def _one_drawing_process():
    """A purchase would start one for each core, at half a second each, for a few pictures."""
    from dynamictrf.trfs.pictures.drawing import Drawer

    with pytest.MonkeyPatch.context() as patch:
        for module in ("engine.connection", "gita.building"):
            patch.setattr(f"dynamictrf.{module}.Drawer", partial(Drawer, workers=1))
        yield


@pytest.fixture
def study(provider, tmp_path):
    from tests.support.study import Study

    return Study(provider, tmp_path)


@pytest.fixture(scope="session")
def _selectors():
    return {}


@pytest.fixture
def shared_selectors(_selectors, monkeypatch):
    """Train on the same graph and examples once in a session, and not once in each test's store."""
    from dynamictrf.graph.selection import calibration

    def learn_once(index, examples, folds, learn=calibration.learn):
        parts = [getattr(index.graph, field.name) for field in fields(index.graph)]
        graph = pickle.dumps([*parts, index.linker._aliases])
        key = graph, tuple(examples), tuple(map(frozenset, folds))
        if key not in _selectors:
            _selectors[key] = learn(index, examples, folds)
        return _selectors[key]

    monkeypatch.setattr(calibration, "learn", learn_once)


@pytest.fixture
def brief_reports(monkeypatch):
    """Leave out what takes half of a report's time: drawing its charts, and the learning curve."""
    import pandas as pd
    from matplotlib.figure import Figure

    monkeypatch.setattr("dynamictrf.stages.reporting.learning_curve", lambda *_: pd.DataFrame())
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **__: file.write(b"<svg/>"))


@pytest.fixture
def workload(study, shared_selectors):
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
