"""The files and folders that an experiment depends on."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dynamictrf.readers.own_questions import graph_path
from dynamictrf.readers.rows import read_rows
from dynamictrf.settings import Experiment, load_experiment

_NOT_PATHS: dict[str, Any] = {"pools": True, "plugin_digests": True, "model": {"extra"}}


def experiment_paths(
    experiment: Experiment, seen: frozenset[str] = frozenset()
) -> Iterator[tuple[str, str]]:
    """Yield each setting that names a local path, with that path.

    It includes the graphs that rows of a question file name, and the paths of the other
    experiments that this one draws on. Loading an experiment has made its paths absolute.
    """

    def walk(setting: str, value: object) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from walk(f"{setting}.{key}".lstrip("."), item)
        elif isinstance(value, list):
            for item in value:
                yield from walk(setting, item)
        elif isinstance(value, str) and value.startswith("/") and setting != not_a_path:
            yield setting, value

    # Some servers name a model by its path on their own machine.
    not_a_path = None if experiment.model.local else "model.name"
    yield from walk("", experiment.model_dump(mode="json", exclude=_NOT_PATHS))
    sets = [experiment.probe.questions, *experiment.evaluation.questions]
    for rows in dict.fromkeys(Path(spec.file) for spec in sets if spec.file):
        names = dict.fromkeys(str(row["graph"]) for _, row in read_rows(rows) if row.get("graph"))
        for graph in (graph_path(name.strip(), rows.parent) for name in names):
            if os.path.exists(graph):  # noqa: PTH110 (unlike Path's, it takes a name of any length)
                yield f"a graph of {rows.name}", str(graph)
    others = {*experiment.evaluation.transfer_from, experiment.probe.start_from or ""}
    for file in sorted(others - seen - {""}):
        for setting, path in experiment_paths(load_experiment(file), seen | others):
            yield f"{setting} of {Path(file).name}", path
