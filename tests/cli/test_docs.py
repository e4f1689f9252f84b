"""Every TOML example in the docs goes through the loader that a user's copy would."""

import re
import tomllib
from pathlib import Path

import pytest

from dynamictrf.settings import Experiment
from dynamictrf.trfs.prompts import Presenter

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(text, id=f"{page.name}-{number}")
    for page in PAGES
    for number, text in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.S), 1)
]
MODEL = {"provider": "openai", "name": "m", "price_in": 1, "price_out": 1, "max_tokens": 64}


@pytest.mark.parametrize("text", EXAMPLES)
def test_a_toml_example_is_accepted(text, tmp_path):
    tables = tomllib.loads(text)
    if tables.keys() & Experiment.model_fields.keys():
        model = tables.get("model", {})
        model = model if "name" in model and "provider" in model else MODEL | model
        loaded = Experiment.model_validate(tables | {"model": model})
        assert loaded.model_fields_set == {"model", *tables}
    else:
        (tmp_path / "wording.toml").write_text(text)
        assert Presenter(wording_file=tmp_path / "wording.toml")


def test_no_example_hides_from_that_test_in_an_indented_block():
    heading = re.compile(rf"^    \[({'|'.join(Experiment.model_fields)})\]", re.M)
    assert [page.name for page in PAGES if heading.search(page.read_text())] == []
