"""Checks that every stage can run, made before anything is bought."""

from collections.abc import Sequence

from dynamictrf.engine.purchase import require_a_cap
from dynamictrf.engine.requests import Request, count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError, require_extra
from dynamictrf.reasoners.local.files import check_local
from dynamictrf.reasoners.providers import check_model
from dynamictrf.routers.training import check_router
from dynamictrf.stages.evaluating import check_evaluation, planned_requests
from dynamictrf.stages.probing import probe_requests
from dynamictrf.stages.questions import evaluation_sets, probe_questions


def check_run(ws: Workspace, api_key: str | None, *, deployed: bool) -> None:
    """Under a deployment, what another pool's machine needs can be checked only there."""
    experiment = ws.experiment
    check_evaluation(ws)
    _check_something_to_train_on(ws)
    if not deployed:
        check_router(experiment.router)
    if not (deployed and experiment.pools.probe_on_gpu):
        evaluation, later_calls = planned_requests(ws)
        missing = ws.missing([*probe_requests(ws), *evaluation])
        require_a_cap(experiment.model, count_calls(missing) + later_calls)
        check_reasoner(ws, missing, api_key)


def _check_something_to_train_on(ws: Workspace) -> None:
    held_out = {q.graph_id for questions in evaluation_sets(ws).values() for q in questions}
    if all(question.graph_id in held_out for question in probe_questions(ws)):
        raise UserError(
            "Every graph under [probe] is under [evaluation] too, which leaves a router nothing "
            "to train on.\nGive one of them other questions."
        )


def check_reasoner(ws: Workspace, missing: Sequence[Request], api_key: str | None) -> None:
    """A cached run needs no key. On a cluster, the workers hold the key and the model."""
    model = ws.experiment.model
    if not missing:
        return
    if ws.experiment.cluster and not model.batch:
        require_extra("dask", "[cluster]")
        return
    check_model(model, api_key)
    if model.local:
        check_local(model, any(request.prompt.picture for request in missing))


def check_files(ws: Workspace) -> None:
    """The question files, the wording and the evaluation's settings."""
    probe_requests(ws, probe_questions(ws)[:1])
    check_evaluation(ws)
