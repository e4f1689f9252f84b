"""A failed run leaves no name in Prefect's result storage."""

from base64 import b64decode
from contextlib import suppress

import pytest

from dynamictrf import StoppedError
from dynamictrf.flows.probe import probe
from dynamictrf.server.launching import prefect_home
from tests.support.provider import Http


def test_the_saved_error_of_a_private_run_quotes_nothing(workload, provider, prefect):
    provider.fault = lambda call: Http(400, {"error": {"message": "Invalid input: Ann Zyx"}})
    study = workload.study.questions(per_task=2, select="neighbourhood")
    before = set(prefect_home().glob("storage/*"))
    with pytest.raises(StoppedError, match="Zyx"):
        probe(study.experiment)

    saved = [file.read_bytes() for file in set(prefect_home().glob("storage/*")) - before]
    for content in list(saved):
        with suppress(ValueError):
            saved.append(b64decode(content))
    assert b"dynamictrf status" in b"".join(saved) and b"Zyx" not in b"".join(saved)
