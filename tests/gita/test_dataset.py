import json
import shutil

import pytest

from dynamictrf.errors import StoppedError, UserError
from dynamictrf.gita import building
from dynamictrf.gita.dataset import Dataset, split_of
from dynamictrf.grading import grade
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.problems.generation import generate
from dynamictrf.question import Question, SmallGraph, TaskInputs
from dynamictrf.trfs.prompts import Presenter
from tests.support.gitqa import built, few_questions


def rows(folder, task, name):
    files = (folder / "data" / task / "QA").glob(f"{name}_*.json")
    return [row for file in files for row in json.loads(file.read_text())]


def test_every_task_is_written_in_the_authors_layout_with_the_probes_prompts(tmp_path):
    questions = generate([*PROBE_TASKS, "gnn"], 1, nodes=(5, 6))
    built(tmp_path, questions)

    for question in questions:
        style = "neato:ellipse:filled:1" if question.task == "matching" else "dot:ellipse:filled:1"
        forms = {"Text_Only": "set", "Vision_Only": style, "Vision_Text": f"{style}+set"}
        for name, trf in forms.items():
            (row,) = rows(tmp_path, question.task, name)
            human, gpt = row["conversations"]
            prefix = "" if name == "Text_Only" else "<image>\n"
            prompt = Presenter().prompt(question, trf).text
            assert human == {"from": "human", "value": prefix + prompt}
            verdict = grade(question, gpt["value"])
            assert (gpt["from"], verdict.correct, verdict.tagged) == ("gpt", True, True)
            assert ("image" in row) == bool(prefix)
        assert row["image"].startswith("images/")
        assert (tmp_path / row["image"]).read_bytes().startswith(b"\x89PNG")


def test_the_datasets_library_opens_a_moved_folder(dataset, tmp_path):
    import datasets

    moved = shutil.copytree(dataset.folder, tmp_path / "moved")
    splits = datasets.load_dataset(str(moved), cache_dir=tmp_path / "cache")

    for split in ("train", "test"):
        assert sorted(splits[split]["id"]) == sorted(s.id for s in dataset.samples(split=split))
    row = splits["test"][0]
    question = Question.from_row(json.loads(row["graph"]))
    assert question in dataset.questions
    assert (row["answer"], row["difficulty"]) == (question.answer, question.difficulty)
    assert row["description"].startswith(f"{question.nodes} nodes. Edges:")
    assert row["image"].format == "PNG"


def test_the_split_is_seven_to_three_and_keeps_a_graph_together():
    cycles = generate(["cycle"], 1000, nodes=(6, 12))
    assert 0.26 < sum(split_of(question) == "test" for question in cycles) / 1000 < 0.34
    for cycle in cycles[:50]:
        other = Question(
            "connectivity",
            SmallGraph(cycle.nodes, cycle.edges[::-1]),
            TaskInputs(source=0, target=1),
        )
        assert split_of(other) == split_of(cycle)


@pytest.mark.parametrize(
    ("subset", "styles"), [("layout", 6), ("shape", 3), ("node_style", 4), ("width", 4)]
)
def test_a_subset_varies_one_attribute(tmp_path, subset, styles):
    samples = building.start(few_questions(1, ["cycle"]), tmp_path, subset).samples()
    assert len({getattr(sample.style, subset) for sample in samples}) == len(samples) == styles


def test_aug_repeats_pictures_in_14_styles_and_keeps_a_sources_duplicates(tmp_path):
    built(tmp_path, few_questions(1, ["cycle"]) * 2, "aug")
    pictures = rows(tmp_path, "cycle", "Vision_Only")
    assert len({row["id"] for row in pictures}) == 28
    assert len({row["image"] for row in pictures}) == 14
    assert len(rows(tmp_path, "cycle", "Text_Only")) == 2


def test_a_build_that_stopped_is_refused_and_then_resumes(dataset, tmp_path):
    folder = shutil.copytree(dataset.folder, tmp_path / "copy")
    cycles = [question for question in dataset.questions if question.task == "cycle"]
    again = building.start(cycles, folder, "base")
    (folder / again.picture_file(again.samples()[0])).unlink()

    with pytest.raises(StoppedError, match="1 cycle picture could not be drawn"):
        building.draw_missing(again, "cycle", timeout_s=1e-6)
    with pytest.raises(UserError, match="partly built"):
        Dataset.open(folder)
    assert building.draw_missing(again, "cycle") == 1
    assert building.finish(again)["samples"].sum() == len(cycles)
    assert Dataset.open(folder).questions == cycles
    assert not [*folder.glob("parquet/*connectivity*"), *folder.glob("data/connectivity/QA/*")]


def test_styles_that_were_not_built_are_refused(dataset):
    with pytest.raises(UserError, match="--aug"):
        dataset.samples(subset="layout")
