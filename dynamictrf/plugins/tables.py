"""The tasks, text forms and graph families on offer: ours, and those of some plug-ins."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from socket import gethostname
from typing import Any

from dynamictrf.digest import digest
from dynamictrf.errors import UserError
from dynamictrf.plugins.adapters import PluginProblem, family, text_form
from dynamictrf.plugins.calls import Entry, host_of, installed, is_file
from dynamictrf.problems import PROBLEMS, Problem, problem_of, with_problem
from dynamictrf.problems.base import NoAnswerError
from dynamictrf.problems.families import FAMILIES, SAMPLE
from dynamictrf.question import Question
from dynamictrf.trfs.names import LAYOUTS
from dynamictrf.trfs.texts.forms import TEXTS

Record = dict[str, dict[str, dict[str, Any]]]  # by table and name

# The other names are those of `ask`, `draw`, the report's rows and the baselines' steps.
_RESERVED_NAMES = {
    "PROBLEMS": {*PROBLEMS, "free", "own", "overall"},
    "TEXTS": {
        *TEXTS,
        *LAYOUTS,
        "all",
        "none",
        "plain",
        "cot",
        "bag",
        "algorithmic",
        "graphdpr",
        "gita",
    },
    "FAMILIES": {*FAMILIES, SAMPLE},
}
_GRAPHS_TRIED = 8


class Tables:
    """The tasks, text forms and families by name, with those of the `listed` plug-ins.

    `record` holds stored results, which stand in for whatever the plug-ins no longer offer.
    """

    def __init__(
        self,
        listed: Sequence[str] = (),
        record: Record | None = None,
        *,
        with_installed: bool = True,
    ) -> None:
        names = tuple(dict.fromkeys([*listed, *(installed() if with_installed else ())]))
        host = host_of(names)
        offers = host.offers() if names else {}
        self.absent = [plugin for plugin in listed if plugin not in offers]
        self.digests = {plugin: offer["digest"] for plugin, offer in offers.items()}
        self._entries = {
            table: {
                name: Entry(name, **kept)
                for name, kept in (record or {}).get(table, {}).items()
                if name not in _RESERVED_NAMES[table]
            }
            for table in _RESERVED_NAMES
        }
        for plugin, offer in offers.items():
            for table, entries in self._entries.items():
                for name, facts in offer[table].items():
                    if name in _RESERVED_NAMES[table]:
                        raise UserError(
                            f"{facts['place']}: {name!r} in {table} is a name that dynamictrf "
                            "uses. Choose another."
                        )
                    old = entries.get(name)
                    results = old.results if old and old.digest == offer["digest"] else {}
                    entries[name] = Entry(name, plugin, offer["digest"], facts, results, host)
        problems, texts, families = (entries.items() for entries in self._entries.values())
        added: dict[str, Problem[Any]] = {name: PluginProblem(entry) for name, entry in problems}
        self.problems = PROBLEMS | added
        self.texts = TEXTS | {name: text_form(entry) for name, entry in texts}
        self.families = FAMILIES | {name: family(entry) for name, entry in families}

    @classmethod
    def built_in(cls) -> "Tables":
        return cls(with_installed=False)

    @classmethod
    def from_flags(cls, plugins: Iterable[str] | None) -> "Tables":
        """Load the plug-ins of a command's `--plugin` flags. Raise if one is missing."""
        tables = cls(located(plugins or ()))
        tables.require()
        return tables

    def require(self) -> None:
        """Raise unless every plug-in that is listed, or that has been used, is here."""
        if self.absent:
            plugin = self.absent[0]
            way = "Correct its path" if is_file(plugin) else "Install it, or name its .py file"
            raise UserError(f"The plug-in {plugin} is not on this machine. {way}.")
        for entry in self._used():
            if entry.host is None:
                raise entry.gone()

    def require_digests(self, deployed: Mapping[str, str]) -> None:
        """Raise unless this machine's plug-ins are the ones that were deployed."""
        for plugin, wanted in deployed.items():
            if plugin not in self.digests:
                raise UserError(
                    f"This worker ({gethostname()}) lacks the plug-in {plugin}. "
                    f"{'Put the file' if is_file(plugin) else 'Install it'} there, then Retry."
                )
            if self.digests[plugin] != wanted:
                raise UserError(
                    f"On this worker ({gethostname()}), the plug-in {plugin} has other contents "
                    "than when it was deployed.\nCopy the right one there and Retry. If this one "
                    "is right, run again: dynamictrf deploy"
                )

    def solved(self, questions: Iterable[Question]) -> list[Question]:
        """Solve stored questions again, and drop those for which the solver now has no answer."""
        kept = []
        for question in questions:
            if not question.is_own and question.task not in PROBLEMS:
                question = with_problem(question, self.problems)
                try:
                    question = question.with_answer(problem_of(question).solve(question))
                except NoAnswerError:
                    continue
            kept.append(question)
        return kept

    def adds_text(self, trf: str) -> bool:
        """Return whether a TRF uses a plug-in's text form."""
        return trf.rpartition("+")[2] in self._entries["TEXTS"]

    def shapes(
        self, tasks: Iterable[str], families: Iterable[str], sizes: tuple[int, int] | None = None
    ) -> str | None:
        """Digest what the plug-ins contribute to a generated set's graphs.

        Solvers are left out, so a corrected one keeps the questions: see `solved`.
        """
        problems, made = self._entries["PROBLEMS"], self._entries["FAMILIES"]
        shapes: list[object] = [
            [problems[task].facts[fact] for fact in ("directed", "weighted", "named")]
            for task in tasks
            if task in problems
        ]
        least, most = sizes or (3, 30)
        tried = [most - (most - least) * step // _GRAPHS_TRIED for step in range(_GRAPHS_TRIED)]
        shapes += [
            made[name].remembered("family", nodes=nodes, seed=seed).get("edges")
            for name in families
            if name in made
            for seed, nodes in enumerate(tried)
        ]
        return digest({"shapes": shapes}) if shapes else None

    def unsaved(self) -> Record | None:
        """Return the record to store, or None if no entry has a new result since the last call."""
        entries = [entry for entry in self._used() if entry.unsaved]
        for entry in entries:
            entry.unsaved = False
        if not entries:
            return None
        fields = ("plugin", "digest", "facts", "results")
        return {
            table: {n: {f: getattr(e, f) for f in fields} for n, e in entries.items() if e.results}
            for table, entries in self._entries.items()
        }

    def used_digests(self) -> dict[str, str]:
        return {entry.plugin: entry.digest for entry in self._used()}

    def _used(self) -> Iterator[Entry]:
        return (e for entries in self._entries.values() for e in entries.values() if e.used)


def located(plugins: Iterable[str]) -> list[str]:
    """Make the paths among the plug-ins absolute, and leave module names as they are."""
    return [str(Path(name).expanduser().resolve()) if is_file(name) else name for name in plugins]
