"""A plug-in's entries as a problem, a text form and a graph family like our own."""

from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from dynamictrf.errors import UserError
from dynamictrf.plugins.calls import Entry
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.families import Family
from dynamictrf.problems.forms import Form, Namer, NodeSet, Number, Path, YesNo, same_number
from dynamictrf.problems.graphs import unknown_node_fault
from dynamictrf.question import Question
from dynamictrf.trfs.escaping import tagless
from dynamictrf.trfs.shown import Graph
from dynamictrf.trfs.texts import TextForm
from dynamictrf.trfs.wording import Templates

if TYPE_CHECKING:
    import networkx as nx

# For each kind of result, its key in the wording and what a message calls it.
_KINDS = {
    "bool": ("yes_no", "a bool"),
    "number": ("number", "a number"),
    "list": ("path", "a list"),
    "set": ("nodes", "a set"),
}
_ROUNDED_DIGITS = 3  # A fraction may be given to this many significant digits, or more.


class PluginProblem(Problem[Any]):
    """The solver's first result sets the form of the answer."""

    loops = True

    def __init__(self, entry: Entry) -> None:
        self.entry, facts = entry, entry.facts
        self.directed, self.weighted = facts["directed"], facts["weighted"]
        self.required = tuple(facts["named"])
        self.wording = MappingProxyType({"question": facts["wording"]})
        self.reading = facts["wording"]
        self.last_refusal = ""
        self._kind: str | None = None

    @cached_property
    def form(self) -> Form[Any]:  # type: ignore[override]
        forms: dict[str, Form[Any]] = {
            "bool": YesNo(),
            "number": Number.asked(self.entry.facts["wording"]),
            "list": Path(single=True),
            "set": NodeSet(),
        }
        return forms[self._known_kind]

    @property
    def answer_format(self) -> str:  # type: ignore[override]
        return _KINDS[self._known_kind][0]

    @property
    def answers(self) -> Any:  # type: ignore[override]
        if self.entry.facts["checks"]:
            return "several"
        return "few" if self._kind == "bool" else "one"

    def wording_key(self, question: Question) -> str:
        return ""  # A plug-in's name may be one of the wording's other keys.

    def solution(self, question: Question, name: Namer = str) -> Any:
        found, place = self.entry.remembered("solve", **self._asked(question)), self._place
        if "none" in found:
            self.last_refusal = found["none"]
            raise NoAnswerError(f"{place} has no answer on this graph: {found['none']}.")
        self._kind = self._kind or found["form"]
        if found["form"] != self._kind:
            first, second = _KINDS[self._known_kind][1], _KINDS[found["form"]][1]
            raise UserError(
                f"{place} returned {first} for one graph and {second} for another. Return one "
                "kind, or None where a graph has no answer."
            )
        if self.entry.facts["checks"] and not self._accepts(question, found["value"]):
            raise UserError(f"{place} has a check that refuses its solver's own {found['value']}.")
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
            return None if self._accepts(question, given) else "the task's check refuses it"
        if given == right or (self._kind == "number" and _rounds_to(right, given)):
            return None
        return f"the answer is {self.form.spell(right, name)}"

    def chance(self, question: Question) -> float:
        """A blind guess is a coin, a whole number up to the graph's size, or any set or order."""
        right, nodes = self.solution(question), question.nodes
        if self._kind == "number":
            return 1 / (nodes + 1) if right in range(nodes + 1) else 0.0
        if self._kind == "list":
            return float(nodes) ** -max(1, len(right) - len(self.required))
        return 0.5 if self._kind == "bool" else 0.5**nodes

    def printed(self, question: Question, value: Any, name: Namer, *, right: bool) -> str:
        if self._kind == "list" and value:
            return super().printed(question, value, name, right=right)
        return self.form.spell(value, name)

    @property
    def _place(self) -> str:
        return f"{self.entry.facts['place']}: The task {self.entry.name!r}"

    @property
    def _known_kind(self) -> str:
        """Where nothing has been solved yet, small graphs show the kind."""
        for nodes in range(4, 40):
            if self._kind is not None:
                break
            size = 4 + nodes % 6
            edges = tuple(
                (u, v, 1)
                for v in range(size)
                for u in range(v)
                if (u + 1) * v % (1 + nodes // 10) == 0
            )
            with suppress(NoAnswerError):
                self.solution(Question(self.entry.name, size, edges, 0, size - 1))
        if self._kind is None:
            raise NoAnswerError(f"{self._place} has no answer on any graph that was tried.")
        return self._kind

    def _accepts(self, question: Question, given: Any) -> bool:
        fields = self._asked(question)
        return bool(self.entry.remembered("check", **fields, form=self._kind, given=given))

    def _asked(self, question: Question) -> dict[str, Any]:
        edges = [
            (u, v, {"weight": weight[0]} if self.weighted else {})
            for u, v, *weight in question.edges
        ]
        graph = {"nodes": question.nodes, "edges": edges, "directed": self.directed}
        return {"graph": graph, "ends": {role: getattr(question, role) for role in self.required}}


def _rounds_to(right: float, given: float) -> bool:
    """A model cannot write all of a third."""
    _, digits, exponent = Decimal(str(given)).normalize().as_tuple()
    if right % 1 == 0:
        return same_number(right, given)
    places = -int(exponent) + max(0, _ROUNDED_DIGITS - len(digits))
    return given != 0 and abs(right - given) <= 0.5 * 10.0**-places + 1e-12 * abs(right)


def text_form(entry: Entry) -> TextForm:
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
    def make(nodes: int, seed: int) -> "nx.Graph[int]":
        import networkx as nx

        found = entry.call("family", nodes=nodes, seed=seed) or {"nodes": 0, "edges": []}
        graph: nx.Graph[int] = nx.empty_graph(found["nodes"])
        graph.add_edges_from(map(tuple, found["edges"]))
        return graph

    return make
