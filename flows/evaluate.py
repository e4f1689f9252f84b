"""The evaluation: ask the held-out questions, score every method, and write the report."""

from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError
from dynamictrf.flows.buying import buy
from dynamictrf.flows.runs import experiment_flow, recorded
from dynamictrf.settings import Experiment
from dynamictrf.stages.checks import check_reasoner
from dynamictrf.stages.evaluating import Calls
from dynamictrf.tasks.shards import block_key
from dynamictrf.tasks.stages import Evaluated, score

_ROUNDS = ("evaluate", "follow-up")


@experiment_flow
def evaluate(experiment: Experiment) -> Evaluated:
    """If calls are left unbought, report on the others and then fail."""
    ws = Workspace(experiment)
    with recorded(experiment, "evaluate"), ws.lock("evaluate", "a run's evaluate stage"):
        calls = Calls(ws)
        stop = _buy_rounds(calls)
        if stop is None:
            return score(calls)
        if not calls.any_answered():
            raise stop
        raise type(stop)(f"{stop}\nA report on the replies so far: {score(calls).report}")


def _buy_rounds(calls: Calls) -> StoppedError | None:
    """One prompt that always fails must not keep every other from its follow-up."""
    ws, stop = calls.ws, None
    for stage, requests in zip(_ROUNDS, calls.rounds(), strict=False):
        check_reasoner(ws, ws.missing(requests), block_key(ws.experiment.model))
        try:
            buy(ws, requests, stage)
        except StoppedError as error:
            stop = stop or error
    return stop
