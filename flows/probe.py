"""The probe: the whole grid, or an adaptive plan's rounds, and then the preferences."""

from collections.abc import Collection, Sequence

from dynamictrf.engine.purchase import only_stragglers_left, require_a_cap
from dynamictrf.engine.requests import Request, count_calls, place_questions
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import (
    CapError,
    QuotaError,
    StoppedError,
    StragglersError,
    UserError,
    unknown,
)
from dynamictrf.flows.buying import buy
from dynamictrf.flows.runs import experiment_flow, recorded
from dynamictrf.settings import Experiment
from dynamictrf.stages.checks import check_reasoner
from dynamictrf.stages.planning import AdaptivePlan
from dynamictrf.stages.probing import probe_requests
from dynamictrf.stages.rounds import keep_first_round
from dynamictrf.tasks.shards import block_key
from dynamictrf.tasks.stages import label_preferences, plan_round, select_parts


@experiment_flow
def probe(experiment: Experiment, shards: list[str] | None = None) -> None:
    """Select each question's part, and ask the calls that are missing, in all or some shards."""
    probe_in_this_run(experiment, shards, selected=False)


def probe_in_this_run(
    experiment: Experiment, shards: list[str] | None = None, *, selected: bool = True
) -> None:
    """Probe as a step of another flow. Unless that has `selected` the parts, do that first."""
    ws = Workspace(experiment)
    with recorded(experiment, "probe"), ws.lock("probe", "a run's probe stage"):
        if not selected:
            select_parts(ws)
        if not experiment.probe.adaptive:
            requests = probe_requests(ws)
            stragglers = _buy(ws, requests, "probe", requests, shards or ())
        else:
            plan = AdaptivePlan(ws)
            keep_first_round(ws, plan.pool)
            stragglers = _buy_shards(ws, plan, shards) if shards else _buy_rounds(ws, plan)
        if stragglers:
            raise StragglersError(
                f"{stragglers}\nThey have failed before too, so training does not wait for them."
            )
        label_preferences(ws)


def _buy(
    ws: Workspace,
    requests: Sequence[Request],
    stage: str,
    so_far: Sequence[Request],
    shards: Collection[str] = (),
) -> StoppedError | None:
    """Buy requests. If all that `so_far` then lacks is a few calls that keep failing, return the
    error rather than raise it."""
    check_reasoner(ws, ws.missing(requests), block_key(ws.experiment.model))
    try:
        buy(ws, requests, stage, shards)
    except StoppedError as error:
        if only_stragglers_left(ws, so_far):
            return error
        raise
    return None


def _buy_rounds(ws: Workspace, plan: AdaptivePlan) -> StoppedError | None:
    """Buy an adaptive plan round by round, planning each from the replies so far.

    A failure stops the plan, so that a later run can resume the same one. Once calls are known to
    fail for good, a round's failures get their second try at once.
    """
    model, stragglers, bought = ws.experiment.model, None, 0
    require_a_cap(model, count_calls(ws.missing(plan.requests)) + plan.later_calls())
    so_far: list[Request] = []
    while stages := list(plan.stages.items())[bought:]:
        bought += len(stages)
        for stage, requests in stages:
            so_far += requests
            # The last is bought even if it is complete, to take in what a killed run left.
            if stage != stages[-1][0] and not ws.missing(requests):
                continue
            try:
                stragglers = _buy(ws, requests, stage, so_far) or stragglers
            except StoppedError as error:
                if not stragglers or isinstance(error, CapError | QuotaError):
                    raise
                stragglers = _buy(ws, requests, stage, so_far) or stragglers
        plan_round(ws.experiment.name, plan, stages[-1][0])
    return stragglers


def _buy_shards(ws: Workspace, plan: AdaptivePlan, shards: Sequence[str]) -> StoppedError | None:
    """Buy only the named shards of an adaptive plan's rounds."""
    size = ws.experiment.probe.shard_size
    stage_of = {
        place.shard: stage
        for stage, requests in plan.stages.items()
        for place in place_questions(requests, size, stage).values()
    }
    for name in shards:
        if name not in stage_of:
            raise UserError(unknown("shard", name, stage_of))
    stragglers = None
    for stage, requests in plan.stages.items():
        if named := [name for name in shards if stage_of[name] == stage]:
            stragglers = _buy(ws, requests, stage, plan.requests, named) or stragglers
    return stragglers
