"""Adapters that make a plug-in's entries look like built-in problems, texts and families."""

from decimal import Decimal
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from dynamictrf.errors import UserError
from dynamictrf.plugins.calls import Entry
from dynamictrf.problems.answers import AnswerType, Namer, NodeSet, Number, Path, YesNo, same_number
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.families import Family
from dynamictrf.problems.graphs import unknown_node_fault
from dynamictrf.question import Question
from dynamictrf.trfs.escaping import tagless
from dynamictrf.trfs.shown import Graph
from dynamictrf.trfs.texts.forms import TextForm
from dynamictrf.trfs.wording import Templates

if TYPE_CHECKING:
    import networkx as nx

# For each kind of result, its key in the wording and what a message calls it.
_KINDS = {
    "bool": ("yes_no", "a bool"),
    "number": ("number", "a number"),
    "list": ("sequence", "a list"),
    "set": ("nodes", "a set"),
}
# What the wording file lacks. A list may be empty, and a plug-in names no algorithm.
_WORDING = {
    "answer_format": "Put the nodes in tags, in order, in this form: <answer>0->1->3</answer>, "
    "or <answer>none</answer> if there are none.",
    "algorithm": "Choose a standard graph algorithm that answers the question, and follow it.",
}
_ROUNDED_DIGITS = 3  # A fraction may be given to this many significant digits, or more.


class PluginProblem(Problem[Any]):
    """A plug-in's task, which behaves like a built-in one.

    The solver's first result sets the answer's type. So the type is unknown until a question has
    been solved or validated, which every question is before it is shown or graded.
    """

    def __init__(self, entry: Entry) -> None:
        self.entry, facts = entry, entry.facts
        self.directed, self.weighted = facts["directed"], facts["weighted"]
        self.required = tuple(facts["named"])
        self.wording = MappingProxyType(_WORDING | {"question": facts["wording"]})
        self._kind = ""

    @cached_property
    def form(self) -> AnswerType[Any]:  # type: ignore[override]
        forms: dict[str, AnswerType[Any]] = {
            "bool": YesNo(),
            "number": Number(),
            "list": Path(single=True),
            "set": NodeSet(),
        }
        return forms[self._kind]

    @property
    def answer_format(self) -> str:  # type: ignore[override]
        return _KINDS[self._kind][0]

    @property
    def answers(self) -> Any:  # type: ignore[override]
        if self.entry.facts["checks"]:
            return "several"
        return "few" if self._kind == "bool" else "one"

    def wording_key(self, question: Question) -> str:
        return ""  # A plug-in's name may be one of the wording's other keys.

    def validate(self, question: Question, name: Namer = str) -> None:
        super().validate(question, name)
        if not self._kind:
            self.solution(question)

    def solution(self, question: Question, name: Namer = str) -> Any:
        found, place = self.entry.remembered("solve", **self._asked(question)), self._place
        if "none" in found:
            raise NoAnswerError(found["none"])
        self._kind = self._kind or found["form"]
        if found["form"] != self._kind:
            first, second = _KINDS[self._kind][1], _KINDS[found["form"]][1]
            raise UserError(
                f"{place} returned {first} for one graph and {second} for another. Return one "
                "kind, or None where a graph has no answer."
            )
        if self.entry.facts["checks"] and (refusal := self._refusal(question, found["value"])):
            raise UserError(f"{place} refuses its solver's own answer {found['value']}: {refusal}.")
        return found["value"]

    def solve(self, question: Question, name: Namer = str) -> str:
        value = self.solution(question, name)  # First, since it sets the form.
        return self.form.spell(value)

    def reference(self, question: Question) -> Any:
        return self.solution(question)

    def fault(self, question: Question, given: Any, name: Namer = str) -> str | None:
        if isinstance(given, list) and given and (fault := unknown_node_fault(question, given)):
            return fault
        right = self.solution(question)
        if self.entry.facts["checks"]:
            return self._refusal(question, given)
        if given == right or (self._kind == "number" and _rounds_to(right, given)):
            return None
        return f"the answer is {self.form.spell(right, name)}"

    def chance(self, question: Question) -> float:
        """Return the chance that a blind guess is right.

        A guess is yes or no, a whole number up to the graph's size, or any set or order of nodes.
        """
        right, nodes = self.solution(question), question.nodes
        if self._kind == "number":
            return 1 / (nodes + 1) if right in range(nodes + 1) else 0.0
        if self._kind == "list":
            return float(nodes) ** -max(1, len(right) - len(self.required))
        return 0.5 if self._kind == "bool" else 0.5**nodes

    @property
    def _place(self) -> str:
        return f"{self.entry.facts['place']}: The task {self.entry.name!r}"

    def _refusal(self, question: Question, given: Any) -> str | None:
        """Return why the plug-in's check refuses an answer, or None if it accepts it."""
        fields = self._asked(question) | {"form": self._kind, "given": given}
        refusal: str | None = self.entry.remembered("check", **fields)
        return refusal

    def _asked(self, question: Question) -> dict[str, Any]:
        edges = [
            (u, v, {"weight": weight[0]} if self.weighted else {})
            for u, v, *weight in question.edges
        ]
        graph = {"nodes": question.nodes, "edges": edges, "directed": self.directed}
        return {"graph": graph, "ends": {role: getattr(question, role) for role in self.required}}


def _rounds_to(right: float, given: float) -> bool:
    """Return whether `given` is `right` rounded to three significant digits or more."""
    _, digits, exponent = Decimal(str(given)).normalize().as_tuple()
    if right % 1 == 0:
        return same_number(right, given)
    places = -int(exponent) + max(0, _ROUNDED_DIGITS - len(digits))
    return given != 0 and abs(right - given) <= 0.5 * 10.0**-places + 1e-12 * abs(right)


def text_form(entry: Entry) -> TextForm:
    """Wrap a plug-in's function as a text form, whose results are cached."""

    def write(graph: Graph, words: Templates, none: str) -> str:
        edges: list[tuple[int, int, dict[str, object]]] = [
            (u, v, {"weight": w} if graph.weighted else {}) for u, v, w in graph.edges
        ]
        for (_, _, data), relation in zip(edges, graph.relations or (), strict=False):
            data |= {"label": tagless(relation)} if relation else {}
        plain = {"nodes": graph.nodes, "edges": edges, "directed": graph.directed}
        if names := graph.names:
            plain["node_data"] = [
                {tagless(key): tagless(own[key]) for key in own} | {"name": tagless(names[node])}
                for node, own in graph.described()
            ]
        return f"\n{entry.remembered('text', graph=plain)}"

    return write


def family(entry: Entry) -> Family:
    """Wrap a plug-in's function as a graph family."""

    def make(nodes: int, seed: int) -> "nx.Graph[int]":
        import networkx as nx

        found = entry.call("family", nodes=nodes, seed=seed)
        if "none" in found:
            raise NoAnswerError(found["none"])
        graph: nx.Graph[int] = nx.empty_graph(found["nodes"])
        graph.add_edges_from(map(tuple, found["edges"]))
        return graph

    return make
