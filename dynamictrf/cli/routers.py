"""`fit` and `route`: routers on their own, outside an experiment."""

import json
import math
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dynamictrf.cli import own_flags
from dynamictrf.cli.arguments import reads_graph
from dynamictrf.cli.outputs import refuse_overwriting

if TYPE_CHECKING:
    from dynamictrf.question import Question
    from dynamictrf.readers.graphs import ReadOptions
    from dynamictrf.routers.base import Router
    from dynamictrf.routers.outcome import OutcomeRouter
    from dynamictrf.settings.router import RouterSettings


@reads_graph
def fit(
    outcomes: Annotated[Path, typer.Argument(help="A row for each reply: see docs/routers.md.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder to save the router in.")],
    options: "ReadOptions",
    kind: Annotated[str, typer.Option(help="auto, outcome, lookup or encoder.")] = "auto",
    alpha: Annotated[
        float | None, typer.Option(help="Route by GRE with this alpha, not by accuracy.")
    ] = None,
    min_accuracy: Annotated[float | None, typer.Option(help="A floor, from 0 to 1.")] = None,
    encoder: Annotated[str | None, typer.Option(help="The encoder's hub name or folder.")] = None,
    epochs: Annotated[int | None, typer.Option(help="The encoder's passes over the data.")] = None,
    max_length: Annotated[int | None, typer.Option(help="Tokens that the encoder reads.")] = None,
    graph: own_flags.Graph = None,
    hops: own_flags.Hops = None,
    max_edges: own_flags.MaxEdges = None,
    attribute: own_flags.Attributes = None,
) -> None:
    """Train a router on any outcome file."""
    from dynamictrf.console import counted, notice
    from dynamictrf.errors import UserError
    from dynamictrf.gre import Objective, Outcomes, bill
    from dynamictrf.readers.outcome_files import read_outcomes
    from dynamictrf.routers.base import FILE_NAME, NETWORK_FOLDER
    from dynamictrf.routers.training import train_routers

    settings = _settings(
        kind=kind,
        alpha=alpha,
        min_accuracy=min_accuracy,
        encoder=encoder,
        epochs=epochs,
        max_length=max_length,
    )
    if out.exists() and not out.is_dir():
        raise UserError(f"--out {out} is a file. A router is saved as a folder: name another.")
    checkpoints = out / ".router-checkpoints"
    refuse_overwriting(
        [out / FILE_NAME, out / NETWORK_FOLDER, checkpoints], [outcomes, graph, encoder]
    )
    own = own_flags.own_rows(outcomes, graph, hops, max_edges, attribute, options)
    samples = read_outcomes(outcomes, own)
    if (rows := samples.rows)["input_tokens"].any():
        rows = rows.assign(bill=bill(rows["input_tokens"], rows["tokens"]))
    table = Outcomes.from_samples(samples.questions, rows, samples.trfs)
    if settings.uses_gre and (samples.rows["tokens"] == 1).all():
        notice(f"{outcomes} has no token counts, so GRE is just accuracy, and alpha does nothing.")

    trained = train_routers(table, settings, checkpoints=checkpoints)
    for note in trained.notes:
        notice(note)
    if trained.validation:
        scores = ", ".join(f"{name} {score:.2f}" for name, score in trained.validation.items())
        notice(f"Mean {Objective.of(settings).measure} on the validation graphs: {scores}.")
    router = trained.routers[trained.chosen]
    shutil.rmtree(out / NETWORK_FOLDER, ignore_errors=True)
    router.save(out)
    shutil.rmtree(checkpoints, ignore_errors=True)
    notice(
        f"Saved the {router.kind} router in {out}: {counted(len(table.questions), 'question')}, "
        f"{counted(table.tasks.nunique(), 'task')}, {counted(len(table.trfs), 'TRF')}."
    )


@reads_graph
def route(
    router: Annotated[Path, typer.Argument(help="The folder of a saved router.")],
    questions: Annotated[Path, typer.Argument(help="A question file, with any task names.")],
    options: "ReadOptions",
    alpha: Annotated[float | None, typer.Option(help="Route by GRE with this alpha.")] = None,
    token_budget: Annotated[
        float | None, typer.Option(help="Take the most accurate TRF whose reply should fit this.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each TRF's predicted accuracy and tokens.")
    ] = False,
    graph: own_flags.Graph = None,
    hops: own_flags.Hops = None,
    max_edges: own_flags.MaxEdges = None,
    attribute: own_flags.Attributes = None,
) -> None:
    """Choose a TRF for each question, and print one JSON line each."""
    from dynamictrf.console import counted, notice
    from dynamictrf.errors import UserError
    from dynamictrf.readers.outcome_files import read_routed
    from dynamictrf.routers.base import load_router

    if alpha is not None and token_budget is not None:
        raise UserError("--alpha and --token-budget each say what a token is worth. Give one.")
    if token_budget is not None and not 0 < token_budget < math.inf:
        raise UserError(f"--token-budget is {token_budget:g}. Give a number of tokens above 0.")
    if alpha is not None:
        _settings(alpha=alpha)
    own = own_flags.own_rows(questions, graph, hops, max_edges, attribute, options)
    asked = read_routed(questions, own)
    if not asked:
        raise UserError(f"{questions} holds no questions. Write some with `dynamictrf questions`.")
    lines = _routes(load_router(router), asked, alpha, token_budget, explain)
    for line in lines:
        print(json.dumps(line))
    if warnings := [line["warning"] for line in lines if "warning" in line]:
        notice(f"{counted(len(warnings), 'question')} got a warning. The first: {warnings[0]}")


def _routes(
    router: "Router",
    questions: list["Question"],
    alpha: float | None,
    token_budget: float | None,
    explain: bool,
) -> list[dict[str, Any]]:
    """Return each question's `trf` and `scores`. A TRF under the accuracy floor has no score."""
    if token_budget is None:
        scores = router.scores(questions, alpha)
    else:
        scores = _predictor(router, "--token-budget").scores_within(questions, token_budget)
    lines: list[dict[str, Any]] = []
    for question, row in zip(questions, scores.to_numpy().tolist(), strict=True):
        own = {trf: score for trf, score in zip(scores, row, strict=True) if math.isfinite(score)}
        trf = max(own, key=own.__getitem__)
        doubts = [router.unfamiliar(question)]
        if token_budget is not None and own[trf] < 0:
            doubts.append(f"No TRF fits the budget; this one needs {token_budget - own[trf]:.0f}.")
        warning = " ".join(filter(None, doubts))
        lines.append({"trf": trf, "scores": own} | ({"warning": warning} if warning else {}))
    if explain:
        predictor = _predictor(router, "--explain")
        for position, trf, accuracy, tokens in predictor.explain(questions).itertuples(index=False):
            lines[position].setdefault("predicted", {})[trf] = {
                "accuracy": round(accuracy, 4),
                "tokens": round(tokens, 1) if predictor.counts_tokens else None,
            }
    return lines


def _predictor(router: "Router", option: str) -> "OutcomeRouter":
    from dynamictrf.errors import UserError
    from dynamictrf.routers.outcome import OutcomeRouter

    if not isinstance(router, OutcomeRouter):
        raise UserError(
            f"{option} needs predicted accuracy and tokens, which the {router.kind} router lacks.\n"
            "Train one that has them with: dynamictrf fit OUTCOMES --kind outcome --out DIR"
        )
    return router


def _settings(**options: Any) -> "RouterSettings":
    from pydantic import ValidationError

    from dynamictrf.errors import UserError
    from dynamictrf.settings.router import RouterSettings

    try:
        return RouterSettings(**{k: value for k, value in options.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        flag = f"--{name.replace('_', '-')}"
        raise UserError(f"{flag} is {options[name]!r}. {fault['msg']}.") from None
