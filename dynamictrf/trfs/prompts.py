"""A question in a TRF, as the prompt that a model is sent."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from dynamictrf.errors import UserError
from dynamictrf.problems import Problem, problem_of
from dynamictrf.question import Question
from dynamictrf.trfs.escaping import plain
from dynamictrf.trfs.names import Style, Trf, parse_trf
from dynamictrf.trfs.pictures.named_source import NamedSource
from dynamictrf.trfs.pictures.source import (
    PICTURES_VERSION,
    SKETCHES,
    Picture,
    PictureSource,
    picture_obstacle,
)
from dynamictrf.trfs.shown import Graph
from dynamictrf.trfs.texts.forms import TEXTS, TextForm
from dynamictrf.trfs.wording import load_wording

PROMPTS_VERSION = 1
IN_PLACE_OF_A_PICTURE = "triples"
# The wording's table for an undirected graph and for a directed one.
_KINDS, _WEIGHTED_KINDS = ("undirected", "directed"), ("weighted", "weighted_directed")
_NAMED_KINDS = ("named", "named_directed")


@dataclass(frozen=True)
class Prompt:
    text: str
    picture: Picture | None
    schema: str | None = None  # a JSON schema, as JSON text, that the reply must follow


@dataclass(frozen=True)
class Parts:
    graph: str
    question: str
    answer_format: str
    picture: Picture | None
    schema: str | None


class Presenter:
    """Builds prompts in the versions that an experiment started with."""

    def __init__(
        self,
        prompts_version: int = PROMPTS_VERSION,
        pictures_version: int = PICTURES_VERSION,
        wording_file: Path | None = None,
        texts: Mapping[str, TextForm] = TEXTS,
        *,
        structured: bool = False,
    ) -> None:
        """With `structured`, prompts ask for JSON and carry its schema, in place of answer tags."""
        _check_version("prompts", prompts_version, PROMPTS_VERSION)
        _check_version("pictures", pictures_version, PICTURES_VERSION)
        self.prompts_version = prompts_version
        self.pictures_version = pictures_version
        self.texts = texts
        self.structured = structured
        self._wording = load_wording(prompts_version, wording_file)
        shared = self._wording["texts"]
        self._words = {kind: shared | words for kind, words in self._wording.items()}

    def prompt(self, question: Question, trf: str, arrow: str | None = None) -> Prompt:
        """Build the whole prompt. `arrow` is what an edge means, such as "depends on"."""
        parts = self.parts(question, trf)
        meaning = [self._wording["arrows"][arrow.replace(" ", "_")].format()] if arrow else []
        lines = parts.graph, *meaning, parts.question, parts.answer_format
        return Prompt("\n".join(lines), parts.picture, parts.schema)

    def parts(self, question: Question, trf: str) -> Parts:
        """Build the pieces that the plain prompt and the baselines are put together from."""
        from dynamictrf.grading.schemas import answer_schema  # A context need not load the grader.

        problem = problem_of(question)
        graph = self.describe(question, trf)
        asked = self._question(question, problem), self._answer_format(question, problem)
        schema = answer_schema(question) if self.structured else None
        return Parts(graph.text, *asked, graph.picture, schema)

    def describe(self, question: Question, trf: str) -> Prompt:
        """Describe the graph alone, with no question."""
        question = question.shown_in(trf)
        form, problem = parse_trf(trf, tuple(self.texts)), problem_of(question)
        if question.is_own and not question.nodes:
            return Prompt(self._wording["own"]["nothing"].format(), None)
        shown = _shown(question, problem, self.pictures_version)
        if form.style and shown.too_much_to_draw:
            form = Trf(None, form.text or IN_PLACE_OF_A_PICTURE)
        words = self._words[shown.kind]
        hosts = question.inputs.hosts or 0
        sentences = [
            words["intro" if problem.states_size(question) else "unsized"].format(
                nodes=question.nodes,
                last=question.nodes - 1,
                hosts=hosts,
                last_host=hosts - 1,
                tasks=question.nodes - hosts,
                first_task=hosts,
            )
        ]
        if shown.graph.names:
            sentences += self._extent(question, shown.graph.names)
        if form.style:
            sentences.append(words["picture"].format())
            if shown.marks.legend:
                sentences.append(self._wording["nodes"][shown.marks.legend].format())
            if shown.graph.names:
                sentences += self._named_legend(question, shown, alone=not form.text)
        if form.text:
            if (
                shown.kind in self._wording["meaning"]
                and form.text not in self._wording[shown.kind]
            ):
                sentences.append(self._wording["meaning"][shown.kind].format())
            sentences.append(self.texts[form.text](shown.graph, words, self._none))
        text = " ".join(sentences)
        if data := problem.node_data(question, in_text=bool(form.text)):
            (key, rows), templates = data, self._wording["nodes"]
            listed = "\n".join(templates[f"{key}_row"].format(**row) for row in rows)
            text += "\n" + templates[key].format(rows=listed or self._none)
        return Prompt(text, shown.picture(form.style) if form.style else None)

    def baseline(self, name: str, question: Question, trf: str = "set", **earlier: str) -> Prompt:
        """Build a prompt of the wording file's [baseline] table.

        `graphdpr_reason` takes the replies to the two steps before it: `description`, `program`.
        """
        parts, problem = self.parts(question, trf), problem_of(question)
        template = self._wording["baseline"][name]
        text = template.format(
            graph=parts.graph,
            question=parts.question,
            answer_format=parts.answer_format,
            algorithm=self._template(problem, "algorithm", question.task).format(),
            **earlier,
        )
        # The steps that come before the answer are free text.
        return Prompt(text, parts.picture, parts.schema if "{answer_format}" in template else None)

    def _answer_format(self, question: Question, problem: Problem[Any]) -> str:
        """Return the sentence that tells the model how to give its answer."""
        named = question.graph.names is not None
        if self.structured:
            words = self._wording["structured"]
            answer = words["own" if named else problem.answer_format].format()
            return words["instruction"].format(answer=answer)
        if named:
            return self._wording["own"]["answer_format"].format()
        return self._template(problem, "answer_format", problem.answer_format).format()

    def _extent(self, question: Question, names: tuple[str, ...]) -> list[str]:
        """Say that the graph is part of a larger one, and where it was cut."""
        cut = question.graph.cut
        words, listed = self._wording["own"], ", ".join(plain(names[node]) for node in cut or ())
        sentences = [] if cut is None else [words["part"].format()]
        lists = [
            words["cut_list" + ("_to" if backwards else "_from") * question.directed].format(
                shown=count,
                total=total,
                relation=f"{plain(relation)} " if relation else "",
                name=plain(names[node]),
            )
            for node, relation, backwards, count, total in question.graph.cut_lists or ()
        ]
        if listed:
            sentences.append(words["cut"].format(names=listed))
        if lists:
            sentences.append(words["cut_lists"].format(lists="; ".join(lists)))
        return sentences

    def _named_legend(self, question: Question, shown: "_Shown", *, alone: bool) -> list[str]:
        words, sentences = self._wording["own"], []
        if shown.graph.relations or shown.graph.weighted:
            sentences.append(words["labels_picture"].format())
        if question.graph.about:
            sentences.append(words["about_picture"].format())
        if alone and (whole := ", ".join(map(plain, shown.named.shortened))):
            sentences.append(words["shortened"].format(names=whole))
        return sentences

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
            source=question.source, target=question.target, layers=question.inputs.layers
        )
        return words["one_way"].format(question=text) if one_way else text


class _Shown:
    """The work that one question's TRFs share."""

    def __init__(self, question: Question, problem: Problem[Any], pictures_version: int) -> None:
        self.graph, self.marks = Graph.of(question, problem), problem.marks(question)
        kinds = _WEIGHTED_KINDS if self.graph.weighted else _KINDS
        self.kind = problem.graph_kind or kinds[question.directed]
        if self.graph.names:
            self.kind = _NAMED_KINDS[question.directed]
        self._about, self._version = question.graph.about or (), pictures_version
        self._question = question

    @cached_property
    def too_much_to_draw(self) -> bool:
        """A probe asks every TRF, so an own question that rules pictures out is sent as text."""
        return bool(self.graph.names) and picture_obstacle(self._question) is not None

    def picture(self, style: Style) -> Picture:
        if self.graph.names:
            return Picture(self.named.source(style), style.layout, self._version)
        return self._sketch.picture(style, self._version)

    @cached_property
    def named(self) -> NamedSource:
        return NamedSource(self.graph, self._about)

    @cached_property
    def _sketch(self) -> PictureSource:
        return SKETCHES[self._version](self.graph, self.marks)


_shown = lru_cache(maxsize=8)(_Shown)


def _check_version(what: str, version: int, newest: int) -> None:
    if not 1 <= version <= newest:
        raise UserError(
            f"This experiment uses version {version} of the {what}, and the newest that this "
            f"dynamictrf knows is {newest}.\nUpgrade with: pip install --upgrade dynamictrf"
        )
