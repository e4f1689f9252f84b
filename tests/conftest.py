import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
)
os.environ.setdefault("OMP_NUM_THREADS", "1")
for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "GEMINI_API_KEY", "GOOGLE_API_KEY"):
    os.environ.pop(variable, None)


@dataclass
class Ran:
    status: int
    out: str
    err: str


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
