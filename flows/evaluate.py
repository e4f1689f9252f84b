"""The evaluation: ask the held-out questions, score every method, and write the report."""

from prefect import flow

from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError
from dynamictrf.flows.buying import buy
from dynamictrf.settings import Experiment
from dynamictrf.stages.evaluating import check_evaluation
from dynamictrf.stages.evaluation_calls import Calls
from dynamictrf.stages.evaluation_routes import require_routers
from dynamictrf.tasks.scoring import Evaluated, score


@flow(name="evaluate")
def evaluate(experiment: Experiment) -> Evaluated:
    """If calls are left unbought, report on the others and then fail."""
    ws = Workspace(experiment)
    require_routers(ws)
    check_evaluation(ws)
    stop = None
    for stage, requests in zip(("evaluate", "conclude"), Calls(ws).rounds(), strict=False):
        try:
            buy(ws, requests, stage)
        except StoppedError as error:
            stop = stop or error
    if stop is None:
        return score(experiment)
    try:
        report = score(experiment).report
    except StoppedError:
        raise stop from None
    raise StoppedError(f"{stop}\nA report on the replies so far: {report}")
