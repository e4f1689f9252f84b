"""The routers under evaluation, and the TRF that each chooses for each question."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf

import pandas as pd

from dynamictrf.console import counted, notice
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.evaluation.gate import VersionChoices
from dynamictrf.evaluation.methods import Method, Route, router_name
from dynamictrf.gre import Objective
from dynamictrf.question import Question
from dynamictrf.routers.base import Router, best_routes
from dynamictrf.settings import load_experiment
from dynamictrf.settings.router import ROUTERS, RouterSettings
from dynamictrf.stages import versions
from dynamictrf.stages.probing import training_outcomes
from dynamictrf.stages.questions import evaluation_sets, probe_questions
from dynamictrf.stages.records import DamagedVersionError
from dynamictrf.stages.training import train
from dynamictrf.stages.versions import Manifest, Published, routed_trfs
from dynamictrf.storage.folder import Folder
from dynamictrf.trfs.computed import with_a_model

_ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
_PAPER_ALPHAS = (0.0, 0.5, 1.0)


@dataclass(frozen=True)
class Donor:
    """Another experiment, whose current router is tried on this one's model."""

    name: str
    ws: Workspace
    manifest: Manifest


def donors(ws: Workspace) -> list[Donor]:
    found: list[Donor] = []
    for file in ws.experiment.evaluation.transfer_from:
        try:
            other = Workspace(load_experiment(file))
        except UserError as error:
            raise UserError(f"evaluation.transfer_from: {error}") from None
        if (manifest := versions.current_manifest(other)) is None:
            raise UserError(
                f"evaluation.transfer_from: {file} has no router yet.\n"
                f"Run first: dynamictrf probe {file} && dynamictrf train {file}"
            )
        if not set(with_a_model(routed_trfs(manifest))) & set(ws.experiment.probe.trfs):
            raise UserError(
                f"evaluation.transfer_from: the router of {file} chooses among "
                f"{', '.join(routed_trfs(manifest))}. Add one of those to probe.trfs, or leave "
                "it out."
            )
        name = other.experiment.name
        if name in [ws.experiment.name, *(donor.name for donor in found)]:
            name = f"{name} ({len(found) + 2})"
        found.append(Donor(name, other, manifest))
    return found


class _NoRouterError(UserError):
    """There is no router for this model and these TRFs. Training makes one."""


def usable_routers(ws: Workspace) -> Published | None:
    """Return the version to evaluate, unless a rebuild would replace it before it evaluates."""
    with suppress(_NoRouterError, DamagedVersionError):
        return version_to_evaluate(ws)
    return None


def version_to_evaluate(ws: Workspace) -> Published:
    """Open the version that is waiting to become current or, without one, the current one."""
    return _require_routers(ws, versions.waiting_manifest(ws) or versions.current_manifest(ws))


def current_version(ws: Workspace) -> Published:
    return _require_routers(ws, versions.current_manifest(ws))


def version_choices(published: Published, questions: Sequence[Question]) -> VersionChoices:
    """Return the TRF that a version serves for each question, and the one its router picks."""
    scores = {kind: router.scores(questions) for kind, router in published.routers.items()}
    routes = {kind: best_routes(its, questions, direct=False) for kind, its in scores.items()}
    return VersionChoices(
        published.recommendation.choices(questions, routes),
        best_routes(scores[published.chosen], questions, direct=True),
    )


def _require_routers(ws: Workspace, manifest: Manifest | None) -> Published:
    if manifest and not versions.fits_the_model(ws, manifest):
        raise _NoRouterError(versions.stale_warning(ws, manifest))
    if not manifest or not set(routed_trfs(manifest)) <= set(ws.experiment.probe.trfs):
        current = versions.read_current(ws)
        pin = "\nFirst release the pin, with `dynamictrf versions EXP.toml --unpin`."
        raise _NoRouterError(
            f"{ws.experiment.name} has no router for its TRFs to evaluate.\n"
            "Train one first with `dynamictrf train`, or do every stage with `dynamictrf run`."
            + (pin if current and current.pinned else "")
        )
    return versions.open_version(ws, manifest)


def routes(ws: Workspace, published: Published, questions: Sequence[Question]) -> list[Route]:
    own = [
        _route(Method(router_name(kind), "router"), router.scores(questions), questions)
        for kind, router in published.routers.items()
    ]
    borrowed = [
        _route(
            Method(f"router of {d.name}", "transfer"), _donor_scores(ws, d, questions), questions
        )
        for d in donors(ws)
    ]
    return [*own, *borrowed]


def _donor_scores(ws: Workspace, donor: Donor, questions: Sequence[Question]) -> pd.DataFrame:
    """Score the shared TRFs with its router, or by accuracy where it rules them all out."""
    router = versions.open_router(donor.ws, donor.manifest, donor.manifest["chosen"])
    shared = [trf for trf in routed_trfs(donor.manifest) if trf in ws.experiment.probe.trfs]
    scores = router.scores(questions).reindex(columns=shared, fill_value=-inf)
    by_task = pd.DataFrame(donor.manifest["accuracy"]).T[shared]
    accuracy = by_task.reindex([question.task for question in questions]).fillna(by_task.mean())
    ruled_out = (scores == -inf).all(axis=1)
    return scores.mask(ruled_out, accuracy.set_index(scores.index), axis=0)


def alpha_routes(ws: Workspace, published: Published, questions: Sequence[Question]) -> list[Route]:
    """Route by GRE at several alphas. The encoder would need training, so it has a stand-in."""
    router = published.routers[published.chosen]
    if ws.experiment.evaluation.mode == "routed":
        return []
    if ROUTERS[published.chosen].any_alpha:
        varied = dict.fromkeys(_ALPHAS, router)
    elif not ws.experiment.evaluation.retrain_encoder:
        stand_ins = [r for r in published.routers.values() if ROUTERS[r.kind].any_alpha]
        varied = dict.fromkeys(_ALPHAS, stand_ins[-1])
    else:
        trained_at = Objective.of(
            RouterSettings.model_construct(**published.manifest["settings"]["router"])
        ).alpha
        varied = {
            a: router if a == trained_at else _retrained(ws, router.kind, a) for a in _PAPER_ALPHAS
        }
    return [
        _route(Method(f"{r.kind} at alpha {a:g}", "alpha"), r.scores(questions, a), questions, a)
        for a, r in varied.items()
    ]


def _retrained(ws: Workspace, kind: str, alpha: float) -> Router:
    """Train a router for another alpha. It is stored like any other, but never published."""
    settings = ws.experiment.router.model_copy(update={"alpha": alpha, "kind": kind})
    variant = Workspace(ws.experiment.model_copy(update={"router": settings}))
    notice(f"The {kind} for alpha = {alpha:g}:")
    with ws.lock("train", "an evaluation's encoders"):
        trained = train(variant, training_outcomes(ws))
    return versions.open_router(ws, trained, trained["chosen"])


def caveats(ws: Workspace, manifest: Manifest, questions: Sequence[Question]) -> Iterator[str]:
    """Yield each way in which the routers are not what the experiment file suggests."""
    now, then = ws.experiment.model_dump(mode="json"), manifest["settings"]
    graphs = {question.graph_id for question in questions}
    shared = sum(question.graph_id in graphs for question in probe_questions(ws))
    same_sets = then["evaluation"]["questions"] == now["evaluation"]["questions"]
    if shared > (manifest["counts"]["in_evaluation"] if same_sets else 0):
        yield (
            f"The questions changed after training, and {counted(shared, 'probe question')} now "
            "shared with the evaluation may have been trained on. Run `dynamictrf train` again."
        )
    goal = RouterSettings.model_construct(**then["router"]).goal
    if goal != ws.experiment.router.goal:
        yield (
            f"The routers were trained for {goal}, and the experiment now asks for "
            f"{ws.experiment.router.goal}. Run `dynamictrf train` again."
        )
    if seen := graphs & _adapter_graphs(ws):
        yield f"The model's adapter was fine-tuned on {len(seen):,} of the evaluation's graphs."


def donor_caveats(ws: Workspace, questions: Sequence[Question]) -> Iterator[str]:
    graphs = {question.graph_id for question in questions}
    for donor in donors(ws):
        yield from _donor_caveats(ws, donor, graphs)


def _adapter_graphs(ws: Workspace) -> set[str]:
    adapter = ws.experiment.model.adapter
    record = Folder.at(adapter).read_json("finetune.json") if adapter else None
    return set((record or {}).get("trained_graphs", ()))


def _donor_caveats(ws: Workspace, donor: Donor, graphs: set[str]) -> Iterator[str]:
    if lacking := [
        trf for trf in routed_trfs(donor.manifest) if trf not in ws.experiment.probe.trfs
    ]:
        yield f"The router of {donor.name} was not allowed {', '.join(lacking)}: not probed here."
    try:
        if change := versions.model_change(donor.ws, donor.manifest):
            yield f"The router of {donor.name} was trained for {change} than its file now has."
        if seen := graphs & {question.graph_id for question in probe_questions(donor.ws)}:
            seen -= {q.graph_id for group in evaluation_sets(donor.ws).values() for q in group}
    except UserError as error:
        yield f"The router of {donor.name} may have seen these graphs; it is not known. {error}"
        return
    if seen:
        yield f"The router of {donor.name} has seen {len(seen):,} of the evaluation's graphs."


def _route(
    method: Method, scores: pd.DataFrame, questions: Sequence[Question], alpha: float | None = None
) -> Route:
    choices, others = (best_routes(scores, questions, direct=direct) for direct in (True, False))
    return Route(method, choices, alpha, others)
