"""Choosing the TRF for one question, among those that can hold its graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dynamictrf.asking.posing import NumberedQuestion
from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.question import Question
from dynamictrf.trfs import pictures
from dynamictrf.trfs.names import parse_trf
from dynamictrf.trfs.prompts import Presenter, Prompt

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


def by_paper(
    numbered: NumberedQuestion, presenter: Presenter, trfs: Sequence[str], model: str
) -> Choice:
    task = numbered.question.task
    preferred = numbered.problem.preferred.get(model, ())
    order = [*preferred, *numbered.problem.default_trfs]

    def rank(trf: str) -> int:
        plain = trf.partition("+")[0].partition(":")[0]
        return order.index(plain) if plain in order else len(order)

    choice = first_that_fits(numbered, presenter, sorted(trfs, key=rank))
    if rank(choice.trf) < len(preferred):
        place = ("first", "second", "third")[rank(choice.trf)]
        why = f"the paper's {place} preference for {task} with {model}"
    elif preferred:
        why = f"a fallback, as the paper's preferences for {task} are not available"
    else:
        why = "a default, as the paper reports no preference for such a question"
    return replace(choice, why=f"There is no trained router, so this is {why}.{choice.why}")


def by_router(
    numbered: NumberedQuestion,
    presenter: Presenter,
    trfs: Sequence[str],
    published: "Published",
    alpha: float,
) -> Choice:
    from dynamictrf.routers.base import routing_alpha
    from dynamictrf.routers.outcome import OutcomeRouter

    question, router = numbered.question, published.routers[published.chosen]
    scores = router.scores([question], routing_alpha(router, alpha)).iloc[0]
    ranked = sorted(trfs, key=lambda trf: (trf not in scores, -scores.get(trf, 0.0)))
    choice = first_that_fits(numbered, presenter, ranked)
    why = f"The {router.kind} router (version {published.number}) scores it highest."
    if choice.trf not in scores:
        why = "The router knows none of the TRFs that can be used here. Run the experiment again."
    warnings = [
        router.unfamiliar(question),
        _no_better_than_chance(question, choice.trf, published),
    ]
    probed = published.manifest["settings"]["probe"]["questions"]
    differs = not probed["file"] and question.directed != bool(probed.get("directed"))
    if differs and numbered.problem.one_way and question.task in published.manifest["accuracy"]:
        kind = "undirected" if question.directed else "directed"
        warnings.append(f"The router learned {question.task} on {kind} graphs only.")
    choice = replace(choice, why=why + choice.why, warnings=tuple(filter(None, warnings)))
    if isinstance(router, OutcomeRouter) and choice.trf in scores:
        predicted = router.explain([question]).set_index("trf").to_dict("index")[choice.trf]
        timed = published.manifest["settings"]["router"]["tokens"] == "seconds"
        tokens = predicted["tokens"] if router.counts_tokens and not timed else None
        return replace(choice, accuracy=predicted["accuracy"], tokens=tokens)
    return choice


def _no_better_than_chance(question: Question, trf: str, published: "Published") -> str | None:
    accuracy = published.manifest["accuracy"].get(question.task, {}).get(trf)
    chance = published.manifest["chance"].get(question.task)
    if accuracy is None or chance is None or accuracy > chance:
        return None
    return (
        f"In the probe, {trf} was no better than chance on {question.task}: {accuracy:.0%} right, "
        f"where a blind guess gets {chance:.0%}."
    )


def first_that_fits(
    numbered: NumberedQuestion, presenter: Presenter, ranked: Sequence[str]
) -> Choice:
    """Its `why` says what was ruled out. A graph is never cut down to fit."""
    ruled_out: dict[str, None] = {}
    for trf in ranked:
        form = parse_trf(trf, tuple(presenter.texts))
        obstacle = picture_obstacle(numbered.question) if form.style else None
        if (
            not obstacle
            and (size := _least_characters(numbered.question, form.text)) > MAX_PROMPT_CHARACTERS
        ):
            obstacle = f"As {trf}, the prompt has at least {size:,} characters."
        if not obstacle:
            prompt = presenter.prompt(numbered.question, trf)
            if len(prompt.text) <= MAX_PROMPT_CHARACTERS:
                return Choice(trf, prompt, "".join(f" {reason}" for reason in ruled_out))
            obstacle = f"As {trf}, the prompt has {len(prompt.text):,} characters."
        ruled_out[obstacle] = None
    question = numbered.question
    any_text = any(trf in presenter.texts for trf in ranked)
    raise UserError(
        f"With {counted(question.nodes, 'node')} and {counted(len(question.edges), 'edge')}, the "
        "graph is too large for this question, which needs all of it.\n"
        + "\n".join(ruled_out)
        + f"\nA prompt's limit is {MAX_PROMPT_CHARACTERS:,} characters. "
        + (
            "Ask about a node's neighbours, or pass a smaller graph."
            if any_text
            else "Try --trf list."
        )
    )


def picture_obstacle(question: Question) -> str | None:
    weighted = any(len(edge) == 3 for edge in question.edges[:1])
    if pictures.fits_a_picture(question.nodes, len(question.edges), weighted=weighted):
        return None
    most = pictures.MAX_PICTURE_WEIGHTS if weighted else pictures.MAX_PICTURE_EDGES
    return (
        f"Pictures are ruled out: one shows up to {pictures.MAX_PICTURE_NODES} nodes and {most} "
        f"edges, and this graph has {question.nodes:,} and {len(question.edges):,}."
    )


def _least_characters(question: Question, text: str | None) -> int:
    """A bound that spares writing out a huge prompt only to measure it."""
    if text == "matrix":
        rows = question.hosts or question.nodes
        return 2 * rows * (question.nodes - (question.hosts or 0))
    return 2 * len(question.edges) + question.nodes * (text == "list") if text else 0
