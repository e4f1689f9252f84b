"""A question in a TRF, as the prompt that a model is sent."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from dynamictrf.errors import UserError, unknown
from dynamictrf.question import Question
from dynamictrf.trfs.graph import Graph
from dynamictrf.trfs.names import parse_trf
from dynamictrf.trfs.pictures import PICTURES_VERSION, Picture, PictureSource, known_classes, sketch
from dynamictrf.trfs.texts import TEXT_FORMS
from dynamictrf.trfs.wording import load_wording

PROMPTS_VERSION = 1

# Each task's kind of graph and answer format, as the wording file names them.
_TASKS = {
    "connectivity": ("undirected", "yes_no"),
    "cycle": ("undirected", "yes_no"),
    "topological_sort": ("order", "path"),
    "shortest_path": ("weighted", "path"),
    "max_flow": ("flow", "number"),
    "matching": ("matching", "number"),
    "hamilton_path": ("undirected", "path"),
    "gnn": ("undirected", "embeddings"),
    "link_prediction": ("undirected", "yes_no"),
    "node_classification": ("undirected", "class"),
}
_DIRECTED_KINDS = frozenset({"directed", "weighted_directed", "order", "flow"})
_WEIGHTED_KINDS = frozenset({"weighted", "weighted_directed", "flow"})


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
    ) -> None:
        _check_version("prompts", prompts_version, PROMPTS_VERSION)
        _check_version("pictures", pictures_version, PICTURES_VERSION)
        self.prompts_version = prompts_version
        self.pictures_version = pictures_version
        self._wording = load_wording(prompts_version, wording_file)

    def prompt(self, question: Question, trf: str) -> Prompt:
        parts = self.parts(question, trf)
        return Prompt(f"{parts.graph}\n{parts.question}\n{parts.answer_format}", parts.picture)

    def parts(self, question: Question, trf: str) -> Parts:
        if question.task not in _TASKS:
            raise UserError(unknown("task", question.task, _TASKS))
        graph = self.describe(question, trf)
        answer_format = self._wording["answer_format"][_TASKS[question.task][1]].format()
        return Parts(graph.text, self._question(question), answer_format, graph.picture)

    def describe(self, question: Question, trf: str, *, directed: bool = False) -> Prompt:
        """The graph alone. `directed` counts only where the task is none of the known ones."""
        form = parse_trf(trf)
        kind = _kind(question, directed)
        words, shown = self._wording[kind], _shown(question, kind)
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
            sentences += [words["picture"].format(), *self._marks(question)]
        if form.text:
            sentences.append(TEXT_FORMS[form.text](shown.graph, words, self._none))
        text = "\n".join([" ".join(sentences), *self._node_data(question, bool(form.text))])
        return Prompt(text, shown.sketch.picture(form.style) if form.style else None)

    def baseline(self, name: str, question: Question, trf: str = "set", **earlier: str) -> Prompt:
        """A prompt of the wording file's [baseline] table.

        `graphdpr_reason` takes the replies to the two steps before it: `description`, `program`.
        """
        parts = self.parts(question, trf)
        text = self._wording["baseline"][name].format(
            graph=parts.graph,
            question=parts.question,
            answer_format=parts.answer_format,
            algorithm=self._wording["algorithm"][question.task].format(),
            **earlier,
        )
        return Prompt(text, parts.picture)

    @cached_property
    def _none(self) -> str:
        return self._wording["nodes"]["none"].format()

    def _question(self, question: Question) -> str:
        key = question.task
        if key == "hamilton_path" and question.source is not None:
            key = "hamilton_path_from"
        elif key == "gnn" and question.layers not in (None, 1):
            key = "gnn_layers"
        return self._wording["question"][key].format(
            source=question.source, target=question.target, layers=question.layers
        )

    def _marks(self, question: Question) -> list[str]:
        keys = {"link_prediction": "link_picture", "node_classification": "classes_picture"}
        key = keys.get(question.task)
        return [self._wording["nodes"][key].format()] if key else []

    def _node_data(self, question: Question, in_text: bool) -> list[str]:
        words = self._wording["nodes"]
        if question.task == "gnn":
            rows = [
                words["features_row"].format(u=node, vector=list(vector))
                for node, vector in enumerate(question.features or ())
            ]
            return [words["features"].format(rows="\n".join(rows))]
        if question.task == "node_classification" and in_text:
            rows = [
                words["classes_row"].format(u=node, label=label)
                for node, label in known_classes(question).items()
            ]
            return [words["classes"].format(rows="\n".join(rows) or self._none)]
        return []


class _Shown:
    """The work that one question's TRFs share."""

    def __init__(self, question: Question, kind: str) -> None:
        self._question = question
        self.graph = Graph.of(
            question, directed=kind in _DIRECTED_KINDS, weighted=kind in _WEIGHTED_KINDS
        )

    @cached_property
    def sketch(self) -> PictureSource:
        return sketch(self._question, self.graph)


_shown = lru_cache(maxsize=8)(_Shown)


def _kind(question: Question, directed: bool) -> str:
    if question.task in _TASKS:
        return _TASKS[question.task][0]
    if any(len(edge) == 3 for edge in question.edges):
        return "weighted_directed" if directed else "weighted"
    return "directed" if directed else "undirected"


def _check_version(what: str, version: int, newest: int) -> None:
    if not 1 <= version <= newest:
        raise UserError(
            f"This experiment uses version {version} of the {what}, and the newest that this "
            f"dynamictrf knows is {newest}.\nUpgrade with: pip install --upgrade dynamictrf"
        )
