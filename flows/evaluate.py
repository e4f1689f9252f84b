"""The evaluation: ask the held-out questions, score every method, and write the report."""

from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError
from dynamictrf.flows.alerts import AlertSender
from dynamictrf.flows.buying import buy
from dynamictrf.flows.runs import experiment_flow, recorded
from dynamictrf.settings import Experiment
from dynamictrf.stages.checks import check_reasoner
from dynamictrf.stages.evaluating import Calls
from dynamictrf.stages.evaluations import rejection
from dynamictrf.tasks.shards import block_key
from dynamictrf.tasks.stages import Evaluated, score

_ROUNDS = ("evaluate", "follow-up")


@experiment_flow
def evaluate(experiment: Experiment) -> Evaluated:
    """Buy the evaluation's calls, write the report, and gate a version that is waiting.

    If calls are left unbought, report on the others and then fail.
    """
    ws = Workspace(experiment)
    with recorded(experiment, "evaluate"), ws.lock("evaluate", "a run's evaluate stage"):
        calls = Calls(ws)
        stop = _buy_rounds(calls)
        if stop is None:
            return _score_and_alert(calls)
        if not calls.any_answered():
            raise stop
        raise type(stop)(
            f"{stop}\nA report on the replies so far: {_score_and_alert(calls).report}"
        )


def _score_and_alert(calls: Calls) -> Evaluated:
    """Write the report, and send an alert the first time that the gate rejects these routers."""
    ws, published = calls.ws, calls.published
    told = rejection(ws, published.manifest)
    evaluated = score(calls)
    if not told and (decision := rejection(ws, published.manifest)):
        AlertSender(ws.experiment, "evaluate").rejected(published.number, decision)
    return evaluated


def _buy_rounds(calls: Calls) -> StoppedError | None:
    """Buy every round, even after a stop, and return the first stop.

    One prompt that always fails must not keep every other from its follow-up.
    """
    ws, stop = calls.ws, None
    for stage, requests in zip(_ROUNDS, calls.rounds(with_gate=True), strict=False):
        check_reasoner(ws, ws.missing(requests), block_key(ws.experiment.model))
        try:
            buy(ws, requests, stage)
        except StoppedError as error:
            stop = stop or error
    return stop
