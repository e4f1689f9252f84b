"""The process in which plug-ins run, so that one that hangs, exits or prints harms nothing."""

import ast
import importlib
import math
import numbers
import random
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from decimal import Decimal
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

import networkx as nx
import numpy as np

from dynamictrf.child import ChildError, serve
from dynamictrf.plugins.definition import Definition

_TABLES = ("PROBLEMS", "TEXTS", "FAMILIES")
_NAME = re.compile(r"\w[\w-]{0,59}")
_LIBRARIES = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")]
_OURS = Path(__file__).parents[1]
_NOISE = 1e-12  # An eigenvalue of 0 comes as 4e-16.


class Host:
    """Loads plug-ins and runs them. Each public method is an action that the parent can ask for."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, Any]] = {table: {} for table in _TABLES}
        self._places: dict[tuple[str, str], str] = {}
        self._homes: list[Path] = []

    def __call__(self, action: str, **fields: Any) -> object:
        # A text that differed from run to run would be bought anew each time.
        random.seed(seed := fields.get("seed", 0))
        np.random.seed(seed)
        return getattr(self, action)(**fields)

    def load(self, plugin: str, is_file: bool) -> dict[str, Any] | None:
        """Load a plug-in, and return its tables and files. Return None if it is not here."""
        with self._reporting_errors(plugin, "It cannot be loaded"):
            module = self._run_file(Path(plugin)) if is_file else self._import(plugin)
        if module is None:
            return None
        if not any(hasattr(module, table) for table in _TABLES):
            raise ChildError(f"{module.__file__}: It has no {', '.join(_TABLES)} table.")
        offered = {table: self._register(module, table) for table in _TABLES}
        return offered | {"files": self._sources(module)}

    def solve(self, name: str, graph: dict[str, Any], ends: dict[str, int]) -> dict[str, Any]:
        """Run a solver. Return the answer's `value` and `form`, or under `none` why it has none."""
        place, what = self._places["PROBLEMS", name], f"The task {name!r} has no answer"
        with self._reporting_errors(place, f"The solver of {name!r} failed"):
            try:
                result = self._entries["PROBLEMS"][name].solve(_networkx(graph), **ends)
            except nx.NetworkXException as error:
                return {"none": self._described(error, place, what)}
            if result is None:
                return {"none": f"{place}: {what}: its solver returned None."}
            return _answer(result, graph["nodes"])

    def check(
        self, name: str, graph: dict[str, Any], ends: dict[str, int], form: str, given: Any
    ) -> str | None:
        """Run a check. Return why it refuses the answer, or None if it accepts it."""
        value = set(given) if form == "set" else given == "yes" if form == "bool" else given
        # A check is written with right answers in mind, and no reply may stop the grading.
        tolerated = Exception if given == [] else (nx.NetworkXException, LookupError)
        place = self._places["PROBLEMS", name]
        with self._reporting_errors(place, f"The check of {name!r} failed on {value!r}"):
            try:
                verdict = self._entries["PROBLEMS"][name].check(_networkx(graph), value, **ends)
            except tolerated as error:
                return f"the task's check raised {_named(error)}"
            if verdict and not isinstance(verdict, bool | np.bool_):
                raise TypeError(f"it must return a bool, not {_brief(verdict)}")
        return None if verdict else "the task's check refuses it"

    def text(self, name: str, graph: dict[str, Any]) -> str:
        with self._reporting_errors(self._places["TEXTS", name], f"The text form {name!r} failed"):
            text = self._entries["TEXTS"][name](_networkx(graph))
            if not isinstance(text, str):
                raise TypeError(f"it must return a str, not {_brief(text)}")
            return text.encode().decode()

    def family(self, name: str, nodes: int, seed: int) -> dict[str, Any]:
        """Make a graph. Return its `nodes` and `edges`, or under `none` why there is no graph."""
        place, what = self._places["FAMILIES", name], f"The family {name!r} has no graph"
        with self._reporting_errors(place, f"The family {name!r} failed on {nodes} nodes"):
            try:
                graph = self._entries["FAMILIES"][name](nodes, seed)
            except nx.NetworkXException as error:
                return {"none": self._described(error, place, what)}
            if graph is None:
                return {"none": f"{place}: {what}: it returned None."}
            if not isinstance(graph, nx.Graph):
                raise TypeError(f"it must return a networkx graph, not {_brief(graph)}")
        bare = nx.convert_node_labels_to_integers(graph)
        return {"nodes": len(bare), "edges": list(bare.edges())}

    def _run_file(self, path: Path) -> ModuleType | None:
        if not path.is_file():
            return None
        self._homes.append(path.parent)
        sys.path.append(str(path.parent))  # for the modules beside it
        name = f"dynamictrf_plugin_{len(self._homes)}"
        loader = SourceFileLoader(name, str(path))
        module = sys.modules[name] = module_from_spec(spec_from_loader(name, loader))  # type: ignore[arg-type]
        # From the source: bytecode can outlive an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return module

    def _import(self, name: str) -> ModuleType | None:
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            if f"{name}.".startswith(f"{error.name}."):
                return None
            raise
        package = sys.modules[name.partition(".")[0]]
        self._homes.append(Path(next(iter(getattr(package, "__path__", [module.__file__])))))
        return module

    def _register(self, module: ModuleType, table: str) -> dict[str, dict[str, Any]]:
        """Check and keep the entries of one of a module's tables, and return facts about each."""
        entries = getattr(module, table, {})
        offered: dict[str, dict[str, Any]] = {}
        if not isinstance(entries, Mapping):
            raise ChildError(f"{module.__file__}: {table} must be a dict, not {_brief(entries)}.")
        for name, entry in entries.items():
            place = self._place_of(entry) or str(module.__file__)
            if not (isinstance(name, str) and _NAME.fullmatch(name)):
                raise ChildError(f"{place}: The name {name!r} must be letters, digits, _ or -.")
            if not (isinstance(entry, Definition) if table == "PROBLEMS" else callable(entry)):
                kind = "made with dynamictrf.problem()" if table == "PROBLEMS" else "a function"
                raise ChildError(f"{place}: {table}[{name!r}] must be {kind}.")
            if (table, name) in self._places:
                raise ChildError(f"{place}: {name!r} is in {self._places[table, name]} too.")
            self._entries[table][name], self._places[table, name] = entry, place
            offered[name] = {"place": place}
            if isinstance(entry, Definition):
                facts = ("wording", "directed", "weighted", "named")
                offered[name] |= {fact: getattr(entry, fact) for fact in facts}
                offered[name]["checks"] = entry.check is not None
        return offered

    def _place_of(self, entry: object) -> str | None:
        if isinstance(entry, Definition):
            return entry.place
        if (code := getattr(entry, "__code__", None)) and self._is_plugin(code.co_filename):
            return f"{code.co_filename}, line {code.co_firstlineno}"
        return None

    def _sources(self, module: ModuleType) -> list[str]:
        """List the module's file and those beside it that it imports, even inside a function."""
        home, files = self._homes[-1], [str(module.__file__)]
        for file in files:
            names = []
            for node in (
                ast.walk(ast.parse(Path(file).read_bytes())) if file.endswith(".py") else ()
            ):
                if isinstance(node, ast.Import):
                    names += [(home, alias.name) for alias in node.names]
                elif isinstance(node, ast.ImportFrom):
                    start = Path(file).parents[node.level - 1] if node.level else home
                    names += [(start, f"{node.module or ''}.{alias.name}") for alias in node.names]
            for start, name in names:
                parts = list(filter(None, name.split(".")))
                for root, depth in product((start, start.parent), range(len(parts) + 1)):
                    stem = root.joinpath(*parts[:depth])
                    found = map(str, (stem / "__init__.py", stem.parent / f"{stem.name}.py"))
                    files += [
                        f
                        for f in found
                        if f not in files and Path(f).is_file() and self._is_plugin(f)
                    ]
        return files

    def _is_plugin(self, file: str) -> bool:
        """Return whether a file is a plug-in's own, and not a library's that lies in its folder."""
        parents = Path(file).parents
        return any(
            home in (Path(file), *parents)
            and not any(
                other in parents and other not in home.parents for other in (*_LIBRARIES, _OURS)
            )
            for home in self._homes
        )

    @contextmanager
    def _reporting_errors(self, place: str, what: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise ChildError(self._described(error, place, what)) from None

    def _described(self, error: BaseException, place: str, what: str) -> str:
        """Describe an error, with the plug-in's line that was running, or else with `place`."""
        if isinstance(error, SyntaxError) and error.filename:
            return f"{error.filename}, line {error.lineno}: {what}: SyntaxError: {error.msg}."
        frames = traceback.extract_tb(error.__traceback__)
        # A package's folder is not known until it has been imported.
        loading = [f for f in frames if f.name == "<module>" and Path(f.filename).is_file()]
        if own := [f for f in frames if self._is_plugin(f.filename)] or loading[:1]:
            place = f"{own[-1].filename}, line {own[-1].lineno}"
        return f"{place}: {what}: {_named(error)}."


def _named(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(": .")


def _networkx(graph: dict[str, Any]) -> "nx.Graph[Any]":
    """Build a networkx graph from `nodes`, `directed`, `edges` and, if it is named, `node_data`."""
    ends = [(u, v) if graph["directed"] or u < v else (v, u) for u, v, _ in graph["edges"]]
    if len(set(ends)) < len(ends):
        built: nx.Graph[int] = nx.MultiDiGraph() if graph["directed"] else nx.MultiGraph()
    else:
        built = nx.DiGraph() if graph["directed"] else nx.Graph()
    built.add_nodes_from(enumerate(graph.get("node_data") or [{}] * graph["nodes"]))
    built.add_edges_from(map(tuple, graph["edges"]))
    if "node_data" in graph:
        return nx.relabel_nodes(built, {node: built.nodes[node]["name"] for node in built})
    return built


def _answer(result: Any, nodes: int) -> dict[str, Any]:
    """Convert a solver's result to a `form` and a `value` that JSON can hold."""
    if isinstance(result, bool | np.bool_):
        return {"form": "bool", "value": "yes" if result else "no"}
    if isinstance(result, numbers.Real | Decimal):
        if not math.isfinite(result):
            raise ValueError(f"it returned {result}. Return None where a graph has no answer")
        number: Any = result
        if number % 1:
            number = 0 if abs(number) < _NOISE else float(f"{float(number):.13g}")
        return {"form": "number", "value": number if number % 1 else int(number)}
    if not isinstance(result, Set | list | tuple | np.ndarray):
        raise TypeError(
            f"it returned {_brief(result)}. Return a bool, a number, a list or a set of nodes"
        )
    for item in result:
        if (
            isinstance(item, bool)
            or not isinstance(item, numbers.Integral)
            or int(item) not in range(nodes)
        ):
            raise TypeError(f"its answer holds {_brief(item)}, which is no node of the graph")
    if isinstance(result, Set):
        return {"form": "set", "value": sorted(map(int, result))}
    return {"form": "list", "value": list(map(int, result))}


def _brief(value: object) -> str:
    return f"{value!r:.60}"


def _start() -> Callable[..., object]:
    sys.dont_write_bytecode = True
    return Host()


if __name__ == "__main__":
    serve(_start)
