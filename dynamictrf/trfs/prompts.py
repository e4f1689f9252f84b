"""A question in a TRF, as the prompt that a model is sent."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from dynamictrf.errors import UserError
from dynamictrf.problems import Problem, problem_of
from dynamictrf.question import Question
from dynamictrf.trfs.names import parse_trf
from dynamictrf.trfs.pictures import PICTURES_VERSION, SKETCHES, Picture, PictureSource
from dynamictrf.trfs.texts import TEXTS, Graph, TextForm
from dynamictrf.trfs.wording import load_wording

PROMPTS_VERSION = 1
# The wording's table for an undirected graph and for a directed one.
_KINDS, _WEIGHTED_KINDS = ("undirected", "directed"), ("weighted", "weighted_directed")


@dataclass(frozen=True)
class Prompt:
    text: str
    picture: Picture | None


@dataclass(frozen=True)
class Parts:
    graph: str
    question: str
    answer_format: str
    picture: Picture | None


class Presenter:
    """Builds prompts in the versions that an experiment started with."""

    def __init__(
        self,
        prompts_version: int = PROMPTS_VERSION,
        pictures_version: int = PICTURES_VERSION,
        wording_file: Path | None = None,
        texts: Mapping[str, TextForm] = TEXTS,
    ) -> None:
        _check_version("prompts", prompts_version, PROMPTS_VERSION)
        _check_version("pictures", pictures_version, PICTURES_VERSION)
        self.prompts_version = prompts_version
        self.pictures_version = pictures_version
        self.texts = texts
        self._wording = load_wording(prompts_version, wording_file)

    def prompt(self, question: Question, trf: str) -> Prompt:
        parts = self.parts(question, trf)
        return Prompt(f"{parts.graph}\n{parts.question}\n{parts.answer_format}", parts.picture)

    def parts(self, question: Question, trf: str) -> Parts:
        problem = problem_of(question)
        graph = self.describe(question, trf)
        answer_format = self._template(problem, "answer_format", problem.answer_format).format()
        return Parts(graph.text, self._question(question, problem), answer_format, graph.picture)

    def describe(self, question: Question, trf: str) -> Prompt:
        """The graph alone."""
        form, problem = parse_trf(trf, tuple(self.texts)), problem_of(question)
        shown = _shown(question, problem, self.pictures_version)
        words = self._wording[shown.kind]
        hosts = question.hosts or 0
        sentences = [
            words["intro"].format(
                nodes=question.nodes,
                last=question.nodes - 1,
                hosts=hosts,
                last_host=hosts - 1,
                tasks=question.nodes - hosts,
                first_task=hosts,
            )
        ]
        if form.style:
            sentences.append(words["picture"].format())
            if shown.marks.legend:
                sentences.append(self._wording["nodes"][shown.marks.legend].format())
        if form.text:
            sentences.append(self.texts[form.text](shown.graph, words, self._none))
        text = " ".join(sentences)
        if data := problem.node_data(question, in_text=bool(form.text)):
            (key, rows), templates = data, self._wording["nodes"]
            listed = "\n".join(templates[f"{key}_row"].format(**row) for row in rows)
            text += "\n" + templates[key].format(rows=listed or self._none)
        picture = shown.sketch.picture(form.style, self.pictures_version) if form.style else None
        return Prompt(text, picture)

    def baseline(self, name: str, question: Question, trf: str = "set", **earlier: str) -> Prompt:
        """A prompt of the wording file's [baseline] table.

        `graphdpr_reason` takes the replies to the two steps before it: `description`, `program`.
        """
        parts, problem = self.parts(question, trf), problem_of(question)
        text = self._wording["baseline"][name].format(
            graph=parts.graph,
            question=parts.question,
            answer_format=parts.answer_format,
            algorithm=self._template(problem, "algorithm", question.task).format(),
            **earlier,
        )
        return Prompt(text, parts.picture)

    @cached_property
    def _none(self) -> str:
        return self._wording["nodes"]["none"].format()

    def _template(self, problem: Problem[Any], table: str, key: str) -> str:
        return self._wording[table].get(key, problem.wording.get(table, ""))

    def _question(self, question: Question, problem: Problem[Any]) -> str:
        if question.text is not None:
            return question.text
        key, words = problem.wording_key(question), self._wording["question"]
        one_way = question.directed and problem.one_way
        if one_way and f"{key}_directed" in words:
            key += "_directed"
        text = self._template(problem, "question", key).format(
            source=question.source, target=question.target, layers=question.layers
        )
        return words["one_way"].format(question=text) if one_way else text


class _Shown:
    """The work that one question's TRFs share."""

    def __init__(self, question: Question, problem: Problem[Any], pictures_version: int) -> None:
        self.graph, self.marks = Graph.of(question, problem), problem.marks(question)
        kinds = _WEIGHTED_KINDS if self.graph.weighted else _KINDS
        self.kind = problem.graph_kind or kinds[question.directed]
        self._sketch = SKETCHES[pictures_version]

    @cached_property
    def sketch(self) -> PictureSource:
        return self._sketch(self.graph, self.marks)


_shown = lru_cache(maxsize=8)(_Shown)


def _check_version(what: str, version: int, newest: int) -> None:
    if not 1 <= version <= newest:
        raise UserError(
            f"This experiment uses version {version} of the {what}, and the newest that this "
            f"dynamictrf knows is {newest}.\nUpgrade with: pip install --upgrade dynamictrf"
        )
