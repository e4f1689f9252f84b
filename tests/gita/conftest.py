from functools import cache
from pathlib import Path

import pytest

from tests.support.gitqa import built, few_questions

BRIEF = Path(__file__).parents[2] / "examples" / "gita-brief-prompts.toml"


@pytest.fixture(scope="package")
def dataset(tmp_path_factory):
    return built(tmp_path_factory.mktemp("gitqa"), few_questions(), wording=BRIEF)


@pytest.fixture(scope="package")
def tiny(tmp_path_factory):
    from tests.support.tiny_models import tiny_model

    return cache(lambda kind: tiny_model(kind, tmp_path_factory.mktemp(kind)))
