"""The checks that come before any call, so that no run pays and then fails on its settings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from dynamictrf.console import notice
from dynamictrf.engine.purchase import require_a_cap
from dynamictrf.engine.requests import Request, count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import require_extra
from dynamictrf.providers.local.files import check_local
from dynamictrf.providers.opening import check_model
from dynamictrf.question import Question, SmallGraph
from dynamictrf.routers.training import check_router
from dynamictrf.stages.computing import second_tries
from dynamictrf.stages.evaluating import check_evaluation, planned_requests
from dynamictrf.stages.planning import later_probe_calls
from dynamictrf.stages.probing import prior, probe_pool, probe_requests
from dynamictrf.stages.questions import probe_questions

_LOOKED_UP = 2000  # the most missing pictures whose older version is looked up
_ANY = Question("", SmallGraph(0, ()))  # A cache key does not depend on the question.
_tell_once = cache(notice)


def check_run(ws: Workspace, api_key: str | None, *, deployed: bool) -> None:
    """Raise `UserError` unless the probe, the training and the evaluation can all run.

    Under a deployment, what another pool's machine needs is left for that machine to check.
    """
    experiment = ws.experiment
    check_evaluation(ws)
    probe_pool(ws)
    prior(ws, ())
    if not deployed:
        check_router(experiment.router)
    if not (deployed and experiment.pools.probe_on_gpu):
        evaluation, later_calls = planned_requests(ws)
        missing = ws.missing([*probe_requests(ws), *evaluation])
        later_calls += later_probe_calls(ws) + second_tries(missing)
        require_a_cap(experiment.model, count_calls(missing) + later_calls)
        check_reasoner(ws, missing, api_key)


def check_reasoner(ws: Workspace, missing: Sequence[Request], api_key: str | None) -> None:
    """Check that the model can be asked for the missing calls.

    A run that is all cached needs no key. On a cluster, the workers hold the key and the model.
    """
    model = ws.experiment.model
    ws.keep_endpoints()
    if not missing:
        return
    ws.tables.require()
    tell_of_older_pictures(ws, missing)
    if ws.experiment.cluster and not model.batch:
        require_extra("dask", "[cluster]")
        return
    check_model(model, api_key)
    if model.local:
        check_local(model, any(request.prompt.picture for request in missing))


def tell_of_older_pictures(ws: Workspace, missing: Sequence[Request]) -> None:
    """Say so if the store has replies to these requests with an older version of the pictures."""
    pictured = [(r, p) for r in missing if (p := r.prompt.picture) and p.version > 1]
    older = [
        ws.request(_ANY, r.trf, replace(r.prompt, picture=replace(picture, version=1)), r.samples)
        for r, picture in pictured[:: 1 + len(pictured) // _LOOKED_UP]
    ]
    distinct = list({request.key: request for request in older}.values())
    if count_calls(ws.missing(distinct)) < count_calls(distinct):
        _tell_once(
            f"The store has replies to {ws.experiment.name}'s questions with pictures of version "
            "1, and this experiment draws a newer version, so it would buy those again.\n"
            "To reuse them, set pictures_version = 1 under [probe]."
        )


def check_files(ws: Workspace) -> None:
    """Check the endpoint, the question files, the wording and the evaluation's settings."""
    ws.check_endpoint()
    probe_requests(ws, probe_questions(ws)[:1])
    prior(ws, ())
    check_evaluation(ws)
