"""A GITQA folder: its questions, and the samples, prompts and picture files that they give."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from dynamictrf.digest import digest
from dynamictrf.errors import UserError
from dynamictrf.question import Question
from dynamictrf.readers.question_files import read_questions
from dynamictrf.readers.rows import replacing
from dynamictrf.trfs.names import Style, gitqa_base, gitqa_styles
from dynamictrf.trfs.pictures.source import PICTURES_VERSION, Picture
from dynamictrf.trfs.prompts import PROMPTS_VERSION, Presenter, Prompt

FORMAT = 1
MANIFEST, QUESTIONS, WORDING = "gitqa.json", "questions.jsonl", "prompts.toml"
SPLITS = ("train", "test")
_TEST_SHARE = 0.3


@dataclass(frozen=True)
class Manifest:
    """What `gitqa.json` records: the styles, the versions, and whether the build finished."""

    subset: str
    complete: bool = False
    format: int = FORMAT
    prompts_version: int = PROMPTS_VERSION
    pictures_version: int = PICTURES_VERSION

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        if not path.is_file():
            raise UserError(
                f"{folder} is not a GITQA dataset: it has no {MANIFEST}.\n"
                f"Make one with: dynamictrf gitqa build QUESTIONS --out {folder}"
            )
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise UserError(f"{folder} was built by a newer dynamictrf. Upgrade to read it.")
            return cls(**fields)
        except (ValueError, TypeError, KeyError):
            raise UserError(f"{path} is damaged. Build the dataset in a new folder.") from None

    def write(self, folder: Path) -> None:
        with replacing(folder / MANIFEST) as path:
            path.write_text(json.dumps(asdict(self), indent=2) + "\n")


@dataclass(frozen=True, slots=True)
class GitqaSample:
    """One question in one style. `number` tells a source's duplicate questions apart."""

    number: int
    question: Question
    style: Style

    @property
    def id(self) -> str:
        return f"{self.question.task}-{self.number}-{self.style.name.replace(':', '-')}"

    @property
    def answer(self) -> str:
        """The target reply, in the tags that the prompts ask for."""
        answer = self.question.answer or ""
        return f"<answer>{answer.capitalize() if answer in ('yes', 'no') else answer}</answer>"

    def trf(self, modality: str) -> str:
        picture = self.style.name
        return {"text": "set", "vision": picture, "both": f"{picture}+set"}[modality]


class Dataset:
    """A GITQA folder, from which samples and their prompts are made on demand."""

    def __init__(self, folder: Path, manifest: Manifest, questions: Sequence[Question]) -> None:
        self.folder, self.manifest, self.questions = folder, manifest, questions
        self.wording = folder / WORDING if (folder / WORDING).exists() else None
        self.presenter = Presenter(
            manifest.prompts_version, manifest.pictures_version, self.wording
        )

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = Manifest.read(folder)
        if not manifest.complete:
            raise UserError(f"{folder} is only partly built. Run the same `gitqa build` again.")
        return cls(folder, manifest, read_questions(folder / QUESTIONS))

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(question.task for question in self.questions))

    def samples(
        self, *, split: str | None = None, task: str | None = None, subset: str | None = None
    ) -> list[GitqaSample]:
        built, subset = self.manifest.subset, subset or self.manifest.subset
        if subset not in ("base", built) and built != "aug":
            raise UserError(
                f"{self.folder} holds the {built} styles, not the {subset} ones.\n"
                "Add them by running `gitqa build` again with --aug."
            )
        styles = {name: styles_of(name, subset) for name in self.tasks if task in (None, name)}
        return [
            GitqaSample(number, question, style)
            for number, question in enumerate(self.questions)
            if question.task in styles and split in (None, split_of(question))
            for style in styles[question.task]
        ]

    def prompt(self, sample: GitqaSample, modality: str) -> Prompt:
        return self.presenter.prompt(sample.question, sample.trf(modality))

    def picture(self, sample: GitqaSample) -> Picture:
        picture = self.prompt(sample, "vision").picture
        assert picture
        return picture

    def picture_file(self, sample: GitqaSample) -> Path:
        return self.file_of(self.picture(sample))

    @staticmethod
    def file_of(picture: Picture) -> Path:
        """Return a picture's path within the folder. Questions about one graph share it."""
        return Path("images", picture.identity[:2], f"{picture.identity}.png")


def split_of(question: Question) -> str:
    """Return "train" or "test" by a fixed hash of the graph, so that all builds agree."""
    position = int(digest({"gitqa": question.graph_id})[:8], 16) / 16**8
    return "test" if position < _TEST_SHARE else "train"


def styles_of(task: str, subset: str) -> tuple[Style, ...]:
    if subset == "base":
        return (gitqa_base(task),)
    return gitqa_styles(task, None if subset == "aug" else subset)
