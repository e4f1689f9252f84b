"""What other commands ask of the evaluation: can it run, what will it buy, what did it find."""

import io
import shutil

import pandas as pd

from dynamictrf.console import printable
from dynamictrf.engine.requests import Request, count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.routers.kinds import KINDS
from dynamictrf.stages.evaluation_calls import Calls
from dynamictrf.stages.evaluation_routes import donors, usable_routers
from dynamictrf.stages.versions import open_router
from dynamictrf.storage.folder import Folder

PAGE = "report.html"


def report_folder(ws: Workspace) -> Folder:
    return ws.records / "report"


def report_location(ws: Workspace) -> str:
    return f"{report_folder(ws)}/{PAGE}"


def check_evaluation(ws: Workspace) -> None:
    """Raise now whatever would stop the evaluation after the probe has been paid for."""
    Calls(ws)
    for donor in donors(ws):
        open_router(donor.ws, donor.manifest, donor.manifest["chosen"])


def planned_requests(ws: Workspace) -> tuple[list[Request], int]:
    """The requests that can be named now, and at most how many more calls will follow them."""
    settings, calls = ws.experiment.evaluation, Calls(ws)
    answers = len(calls.questions) * settings.k
    undecided = settings.mode == "routed" and usable_routers(ws) is None
    first = calls.first_round(routed=not undecided)
    second = calls.second_round(first)
    later = len(calls.endings) * answers - count_calls(second)
    if undecided:
        routers = len(KINDS) + len(settings.transfer_from)
        later += min(routers, len(ws.experiment.probe.trfs)) * answers
    return [*first, *second], later


def results_table(ws: Workspace) -> pd.DataFrame:
    """The latest evaluation's scores: a row per method and task."""
    if (data := report_folder(ws).read("results.parquet")) is None:
        raise UserError(
            f"{ws.experiment.name} has no results yet. Make them with `dynamictrf evaluate`, or "
            "do every stage with `dynamictrf run`."
        )
    return pd.read_parquet(io.BytesIO(data))


def summary(ws: Workspace) -> str:
    """The latest evaluation's tables and verdict, for a terminal."""
    from dynamictrf.evaluation.summary import terminal_summary
    from dynamictrf.evaluation.verdict import Verdict

    results = results_table(ws)
    verdict = Verdict(**report_folder(ws).read_json("verdict.json"))
    width = min(max(shutil.get_terminal_size((100, 0)).columns, 60), 120)
    text = terminal_summary(verdict, results, width)
    return f"{text}\n\nThe full report: {printable(report_location(ws))}"
