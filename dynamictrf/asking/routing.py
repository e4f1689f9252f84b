"""Choosing the TRF for one question, among those that can hold its graph."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dynamictrf.asking.paper import DEFAULT_TRFS, PREFERRED
from dynamictrf.asking.posing import PosedQuestion
from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.question import Question
from dynamictrf.readers.graphs.listing import some
from dynamictrf.trfs.names import parse_trf
from dynamictrf.trfs.pictures.source import picture_obstacle
from dynamictrf.trfs.prompts import IN_PLACE_OF_A_PICTURE, Presenter, Prompt

if TYPE_CHECKING:
    from dynamictrf.stages.versions import Published

MAX_PROMPT_CHARACTERS = 100_000


@dataclass(frozen=True)
class Choice:
    trf: str
    prompt: Prompt
    why: str
    accuracy: float | None = None  # as the outcome router predicts them
    tokens: float | None = None
    warnings: tuple[str, ...] = ()


def by_paper(posed: PosedQuestion, presenter: Presenter, trfs: Sequence[str], model: str) -> Choice:
    task = posed.question.task
    preferred = PREFERRED.get(task, {}).get(model, ())
    order = [*[IN_PLACE_OF_A_PICTURE] * bool(posed.question.names), *preferred]
    order += DEFAULT_TRFS

    def rank(trf: str) -> int:
        plain = trf.partition("+")[0].partition(":")[0]
        return order.index(plain) if plain in order else len(order)

    choice = first_that_fits(posed, presenter, sorted(trfs, key=rank))
    if rank(choice.trf) < len(preferred):
        place = ("first", "second", "third")[rank(choice.trf)]
        why = f"the paper's {place} preference for {task} with {model}"
    elif preferred:
        why = f"a fallback, as the paper's preferences for {task} are not available"
    else:
        why = "a default, as the paper reports no preference for such a question"
    return replace(choice, why=f"There is no trained router, so this is {why}.{choice.why}")


def by_router(
    posed: PosedQuestion,
    presenter: Presenter,
    trfs: Sequence[str],
    published: "Published",
    alpha: float,
    own_tasks: Collection[str],
) -> Choice:
    from dynamictrf.routers.base import routing_alpha
    from dynamictrf.routers.outcome import OutcomeRouter

    question, router, manifest = (
        posed.question,
        published.routers[published.chosen],
        published.manifest,
    )
    scores = router.ranking(question, routing_alpha(router, alpha))
    ranked = sorted(trfs, key=lambda trf: (trf not in scores, -scores.get(trf, 0.0)))
    choice = first_that_fits(posed, presenter, ranked)
    named = bool(question.names)
    # An own question's label may equal the name of a built-in task.
    probed = question.task in manifest["accuracy"] and (
        not own_tasks or named == (question.task in own_tasks)
    )
    label = f" for {question.task}" if named and probed else ""
    why = f"The {router.kind} router (version {published.number}) scores it highest{label}."
    if choice.trf not in scores:
        why = "The router knows none of the TRFs that can be used here. Run the experiment again."
    warnings = [router.unfamiliar(question)]
    if probed:
        warnings += [_no_better_than_chance(question, choice.trf, published)]
        warnings += [_other_direction(posed, published)]
    elif named and (labels := [task for task in own_tasks if task in manifest["accuracy"]]):
        warnings += [f"If it is one of {some(labels)}, pass that as --task."]
    choice = replace(choice, why=why + choice.why, warnings=tuple(filter(None, warnings)))
    measured = probed and choice.trf in scores.keys() & manifest["accuracy"][question.task]
    if isinstance(router, OutcomeRouter) and measured and question.task in router.tasks:
        accuracy, tokens = router.prediction(question, choice.trf)
        timed = manifest["settings"]["router"]["tokens"] == "seconds"
        shown = tokens if router.counts_tokens and not timed else None
        return replace(choice, accuracy=accuracy, tokens=shown)
    return choice


def _other_direction(posed: PosedQuestion, published: "Published") -> str | None:
    """Generated questions have one direction. A file's may have both."""
    question, problem = posed.question, posed.problem
    probed = published.manifest["settings"]["probe"]["questions"]
    if probed["file"] or problem.directed or question.directed == bool(probed.get("directed")):
        return None
    kind = "undirected" if question.directed else "directed"
    return f"The router learned {question.task} on {kind} graphs only."


def _no_better_than_chance(question: Question, trf: str, published: "Published") -> str | None:
    accuracy = published.manifest["accuracy"].get(question.task, {}).get(trf)
    chance = published.manifest["chance"].get(question.task)
    if accuracy is None or chance is None or accuracy > chance:
        return None
    return (
        f"In the probe, {trf} was no better than chance on {question.task}: {accuracy:.0%} right, "
        f"where a blind guess gets {chance:.0%}."
    )


def first_that_fits(posed: PosedQuestion, presenter: Presenter, ranked: Sequence[str]) -> Choice:
    """Its `why` says what was ruled out. A graph is never cut down to fit."""
    ruled_out: dict[str, None] = {}
    for trf in ranked:
        form = parse_trf(trf, tuple(presenter.texts))
        obstacle = picture_obstacle(posed.question) if form.style else None
        if (
            not obstacle
            and (size := _least_characters(posed.question, form.text)) > MAX_PROMPT_CHARACTERS
        ):
            obstacle = f"As {trf}, the prompt has at least {size:,} characters."
        if not obstacle:
            prompt = presenter.prompt(posed.question, trf, posed.told_arrow)
            if len(prompt.text) <= MAX_PROMPT_CHARACTERS:
                return Choice(trf, prompt, "".join(f" {reason}" for reason in ruled_out))
            obstacle = f"As {trf}, the prompt has {len(prompt.text):,} characters."
        ruled_out[obstacle] = None
    question = posed.question
    if question.names and not any(
        parse_trf(t, tuple(presenter.texts)).style is None for t in ranked
    ):
        # As in the probe, a named graph that no picture can show is sent as text.
        prompt = presenter.prompt(question, ranked[0])
        if not prompt.picture and len(prompt.text) <= MAX_PROMPT_CHARACTERS:
            reasons = "".join(f" {reason}" for reason in ruled_out)
            return Choice(ranked[0], prompt, f"{reasons} It is sent as text.")
    any_text = any(trf in presenter.texts for trf in ranked)
    raise UserError(
        f"With {counted(question.nodes, 'node')} and {counted(len(question.edges), 'edge')}, the "
        "graph is too large for this question, which needs all of it.\n"
        + "\n".join(ruled_out)
        + f"\nA prompt's limit is {MAX_PROMPT_CHARACTERS:,} characters. "
        + (
            "Lower --max-edges."
            if question.names
            else "Ask about a node's neighbours, or pass a smaller graph."
            if any_text
            else "Try --trf list."
        )
    )


def _least_characters(question: Question, text: str | None) -> int:
    """A bound that spares writing out a huge prompt only to measure it."""
    if text == "matrix":
        rows = question.hosts or question.nodes
        return 2 * rows * (question.nodes - (question.hosts or 0))
    return 2 * len(question.edges) + question.nodes * (text == "list") if text else 0
