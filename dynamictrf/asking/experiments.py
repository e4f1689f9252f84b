"""Experiments that are kept open between asks, and opened again once they have changed."""

import os
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from dynamictrf.asking.probed import ProbedQuestions
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.graph.bounds import Select
from dynamictrf.graph.selection.learned import Learned
from dynamictrf.plugins.tables import Tables, located
from dynamictrf.providers.opening import model_identity
from dynamictrf.settings import Experiment, load_experiment
from dynamictrf.stages import versions
from dynamictrf.stages.question_sets import opened
from dynamictrf.stages.selecting import Selecting, open_selector, todays_selecting
from dynamictrf.stages.solved import SOLVED_FILE, stored_examples
from dynamictrf.stages.stored_questions import file_digest
from dynamictrf.trfs.computed import DIRECT
from dynamictrf.trfs.querying import Solved

_KEPT = 8
_RECORDS = ("pins.json", "schedule.json", SOLVED_FILE)


class OpenExperiment:
    """An experiment's workspace, with its router and its probe's questions loaded once."""

    def __init__(self, experiment: Experiment) -> None:
        self.ws = Workspace(experiment)
        self._loading = threading.Lock()
        self._stamp = self._fingerprint()

    @property
    def unchanged(self) -> bool:
        return self._fingerprint() == self._stamp

    @cached_property
    def probed(self) -> ProbedQuestions:
        ws = self.ws
        return ProbedQuestions(ws.experiment.probe.questions, ws.tables.problems, ws.select)

    @cached_property
    def solved(self) -> list[Solved]:
        """The solved questions that the probe's prompts for a query show."""
        return stored_examples(self.ws)

    def selection(self) -> tuple[Select, Learned]:
        """Return the current version's selection and selector or, before one exists, today's."""
        with self._loading:
            return self._selection

    @cached_property
    def _selection(self) -> tuple[Select, Learned]:
        selecting = Selecting(self.ws.select)
        if manifest := versions.current_manifest(self.ws):
            selecting = Selecting.of(manifest)
        else:
            # A machine that only asks may lack the question file, or the right to write.
            with suppress(UserError, OSError):
                selecting = todays_selecting(self.ws)
            opened(self.ws).close()
        return selecting.select, open_selector(self.ws, selecting.selector)

    def current(self) -> tuple[versions.Published | None, str | None]:
        """Return the current router, unless it is another model's, and a warning if it is stale."""
        with self._loading:
            return self._current

    @cached_property
    def _current(self) -> tuple[versions.Published | None, str | None]:
        manifest = versions.current_manifest(self.ws)
        stale = versions.stale_warning(self.ws, manifest) if manifest else None
        return versions.current_routers(self.ws, chosen_only=True), stale

    def serves_direct(self, task: str) -> bool:
        """Tell whether the current version's evaluation lets `direct` answer a task's questions."""
        published = self.current()[0]
        shown = published and published.recommendation.advice(task).direct
        return bool(shown) and DIRECT in self.ws.experiment.probe.trfs

    def _fingerprint(self) -> list[object]:
        """Return a fingerprint of all that was loaded. The engine itself follows new replies."""
        ws, experiment = self.ws, self.ws.experiment
        files = filter(None, [experiment.prompts, experiment.probe.questions.file])
        return [
            *(file_digest(Path(file)) for file in files),
            *map(ws.records.read, _RECORDS),
            versions.current_stamp(ws),
            Tables(experiment.plugins).digests,
            model_identity(experiment.model),
        ]


_open: dict[object, OpenExperiment] = {}  # the one used last is last
_opening = threading.Lock()


def _forget_after_fork() -> None:
    """Give a child process experiments of its own. The parent's hold its claims and locks."""
    global _opening
    _open.clear()
    _opening = threading.Lock()


os.register_at_fork(after_in_child=_forget_after_fork)


def open_experiment(
    source: Experiment | str | os.PathLike[str], plugins: tuple[str, ...]
) -> OpenExperiment:
    """Return the experiment with these further plug-ins, reusing an open one that is unchanged."""
    added = tuple(located(plugins))
    if isinstance(source, Experiment):
        key: object = Path.cwd(), source.model_dump_json(), added
    else:
        path = Path(source)
        key = path.absolute(), path.resolve(), path.is_file() and file_digest(path), added
    with _opening:
        if not ((kept := _open.pop(key, None)) and kept.unchanged):
            experiment = source if isinstance(source, Experiment) else load_experiment(path)
            every = [*experiment.plugins, *added]
            kept = OpenExperiment(experiment.model_copy(update={"plugins": every}))
        _open[key] = kept
        for old in list(_open)[:-_KEPT]:
            del _open[old]
    return kept
