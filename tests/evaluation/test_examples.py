from pathlib import Path

import pytest

from dynamictrf.settings import load_experiment
from dynamictrf.settings.questions import BASELINES

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["paper.toml", "local-small.toml"])
def test_an_example_has_every_baseline_and_says_how_to_make_each_of_its_files(name):
    evaluation = load_experiment(EXAMPLES / name).evaluation

    assert set(evaluation.baselines) == set(BASELINES)
    assert len(evaluation.questions) == 5
    for questions in evaluation.questions:
        assert f"-o data/{Path(questions.file).name}" in (EXAMPLES / name).read_text()
    for other in evaluation.transfer_from:
        load_experiment(other)
