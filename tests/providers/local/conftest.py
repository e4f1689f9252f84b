from functools import cache

import pytest


@pytest.fixture(scope="package")
def tiny(tmp_path_factory):
    from tests.support.tiny_models import tiny_model

    return cache(lambda kind: tiny_model(kind, tmp_path_factory.mktemp(kind)))
