"""Choosing one question's route: a computed one, or a TRF that can hold its graph."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dynamictrf.asking.named import NamedQuestion
from dynamictrf.asking.paper import DEFAULT_TRFS, GPT, PREFERRED
from dynamictrf.asking.posing import PosedQuestion
from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.question import Question
from dynamictrf.readers.text import some
from dynamictrf.routers.recommendation import Advice, reading_trf
from dynamictrf.trfs.computed import (
    COMPUTED,
    DIRECT,
    QUERY,
    is_aggregate,
    needs_whole_graph,
    showing_the_graph,
    with_a_model,
)
from dynamictrf.trfs.names import PAPER_TRFS, has_picture, parse_trf
from dynamictrf.trfs.pictures.source import picture_obstacle
from dynamictrf.trfs.prompts import IN_PLACE_OF_A_PICTURE, Presenter, Prompt
from dynamictrf.trfs.querying import Computed

if TYPE_CHECKING:
    from dynamictrf.asking.experiments import OpenExperiment
    from dynamictrf.stages.versions import Published

MAX_PROMPT_CHARACTERS = 100_000
_SHOW_PARALLEL_EDGES = ("set", "list")


@dataclass(frozen=True)
class Choice:
    trf: str
    prompt: Prompt  # the one that shows the graph
    why: str
    accuracy: float | None = None  # these two as expected of the task, on this route
    tokens: float | None = None
    warnings: tuple[str, ...] = ()
    reading: str | None = None  # for `query`, the TRF that is read if no query gives an answer
    direct: Computed | None = None  # for `direct`, its query and answer
    advice: Advice | None = None  # the current version's, for the question's task


def text_trf(question: Question, opened: "OpenExperiment") -> str:
    """Return the first TRF that `ask` would try for an own question and that has no picture."""
    trfs = _reading_trfs(opened)
    if published := opened.current()[0]:
        same_kind = _is_same_kind(question, opened.probed.tasks.values())
        trfs = _advised(question, trfs, published, same_kind)[2]
    else:
        trfs.sort(key=_paper_rank(question, opened.ws.experiment.model.service.paper_model))
    return next((trf for trf in trfs if not has_picture(trf)), IN_PLACE_OF_A_PICTURE)


def _reading_trfs(opened: "OpenExperiment | None") -> list[str]:
    routes = opened.ws.experiment.probe.trfs if opened else [*PAPER_TRFS, IN_PLACE_OF_A_PICTURE]
    return showing_the_graph(routes) or [reading_trf(routes)]


def _paper_rank(question: Question, model: str) -> Callable[[str], int]:
    """Return a function that gives a TRF's place among the paper's preferences."""
    order = [*[IN_PLACE_OF_A_PICTURE] * (question.graph.names is not None)]
    order += [*PREFERRED.get(question.task, {}).get(model, ()), *DEFAULT_TRFS]

    def rank(trf: str) -> int:
        plain = trf.partition("+")[0].partition(":")[0]
        return order.index(plain) if plain in order else len(order)

    return rank


def _is_same_kind(question: Question, own_tasks: Collection[str]) -> bool:
    """Tell whether the question is like the probe's. An own label may be a built-in task's name."""
    return not own_tasks or (question.graph.names is not None) == (question.task in own_tasks)


def _advised(
    question: Question, trfs: Sequence[str], published: "Published", same_kind: bool
) -> tuple[Advice, str, list[str]]:
    """Return a version's advice, the route with a model that it takes, and `trfs` in order."""
    recommendation = published.recommendation
    advice = recommendation.advice(question.task) if same_kind else recommendation.otherwise
    if not (first := advice.trf):
        scores = published.routers[str(advice.router)].ranking(question)
        first = max(with_a_model(scores), key=scores.__getitem__)
    accuracy, plain = published.manifest["accuracy"].get(question.task, {}), reading_trf(trfs)
    ranked = sorted(trfs, key=lambda trf: (trf != first, trf != plain, -accuracy.get(trf, 0.0)))
    return advice, first, ranked


def by_paper(posed: PosedQuestion, presenter: Presenter, trfs: Sequence[str], model: str) -> Choice:
    """Take the TRF that the paper prefers for the task, where there is no version to go by."""
    task = posed.question.task
    preferred, rank = PREFERRED.get(task, {}).get(model, ()), _paper_rank(posed.question, model)
    choice = first_that_fits(posed, presenter, sorted(trfs, key=rank))
    if rank(choice.trf) < len(preferred):
        place = ("first", "second", "third")[rank(choice.trf)]
        why = f"the paper's {place} preference for {task} with {model}"
    elif preferred:
        why = f"a fallback, as the paper's preferences for {task} are not available"
    else:
        why = "a default, as the paper reports no preference for such a question"
    return replace(choice, why=f"There is no trained router, so this is {why}.{choice.why}")


def choose(
    posed: PosedQuestion,
    presenter: Presenter,
    opened: "OpenExperiment | None",
    trf: str | None,
    named: NamedQuestion | None = None,
) -> Choice:
    """Choose a route. It may be a computed one only if `named` gives the question's graph."""
    if named is None and trf in COMPUTED:
        raise UserError(f"--trf {trf} is for a question in your own words. Leave out --task.")
    if named is None or trf not in (None, *COMPUTED):
        return _with_a_model(posed, presenter, opened, trf, queries=False)
    routes = opened.ws.experiment.probe.trfs if opened else [QUERY]

    def by_query(why: str) -> Choice:
        read = first_that_fits(posed, presenter, [reading_trf(routes)])
        return Choice(QUERY, read.prompt, why, reading=read.trf)

    if trf == QUERY:
        return by_query("You chose it.")
    choice = _with_a_model(posed, presenter, opened, None, queries=QUERY in routes)
    advice = choice.advice
    if opened and not opened.probed.has_own:  # Its routes are for the built-in tasks.
        queries = QUERY in routes or named.bounds.select == "learned"
    else:
        queries = QUERY in routes and (advice is None or advice.queries)
    if queries and choice.trf != QUERY and needs_whole_graph(posed.question.shown_in(choice.trf)):
        choice = by_query("It asks to count, rank or list more than can be shown.")
    elif opened and advice is None and with_a_model(routes) == [QUERY]:
        choice = by_query("It is the experiment's only route that can take any question.")
    served = advice.direct if advice and DIRECT in routes else None
    return _unless_direct(choice, named, served) if served or trf == DIRECT else choice


def _unless_direct(choice: Choice, named: NamedQuestion, accuracy: float | None) -> Choice:
    """Take `direct` if it answers, or else say why it leaves the question to the next route."""
    found = named.learned.direct(named.index, named.text, named.about)
    if found.declined or not found.reading:
        return replace(choice, why=f"{choice.why} The direct route declined: {found.declined}.")
    why = f"The likeliest query is {min(found.confidence, 0.99):.0%} sure to be right. " + (
        "The evaluation shows such answers to be as accurate as the model's."
        if accuracy
        else "You chose it."
    )
    computed = Computed.of(named.index, found.reading.query, found.reading.result)
    return Choice(DIRECT, choice.prompt, why, accuracy, reading=choice.reading, direct=computed)


def _with_a_model(
    posed: PosedQuestion,
    presenter: Presenter,
    opened: "OpenExperiment | None",
    trf: str | None,
    *,
    queries: bool,
) -> Choice:
    """Take the user's `trf`, or what the current version recommends, or the paper's preference."""
    if posed.counts_parallel_edges:
        if trf not in (None, *_SHOW_PARALLEL_EDGES):
            raise UserError(
                f"The answer turns on parallel edges, which --trf {trf} may show as one. "
                f"Use {' or '.join(_SHOW_PARALLEL_EDGES)}."
            )
        choice = first_that_fits(posed, presenter, [trf or _SHOW_PARALLEL_EDGES[0]])
        return replace(choice, why="It lists parallel edges one by one.")
    if trf:
        return replace(first_that_fits(posed, presenter, [trf]), why="You chose it.")
    trfs = _reading_trfs(opened)
    if opened is None:
        return by_paper(posed, presenter, trfs, GPT)
    experiment, (published, stale) = opened.ws.experiment, opened.current()
    if published is None:
        choice = by_paper(posed, presenter, trfs, experiment.model.service.paper_model)
    else:
        tasks = opened.probed.tasks.values()
        choice = by_version(posed, presenter, trfs, published, tasks, queries=queries)
        if (goal := published.recommendation.goal) != experiment.router.goal:
            warning = (
                f"Version {published.number} routes for {goal}, and the experiment now asks for "
                f"{experiment.router.goal}. Bring it up to date with `dynamictrf run`."
            )
            choice = replace(choice, warnings=(*choice.warnings, warning))
    if stale:  # The version's figures are of other replies than the model now gives.
        return replace(choice, accuracy=None, tokens=None, warnings=(stale, *choice.warnings))
    return choice


def by_version(
    posed: PosedQuestion,
    presenter: Presenter,
    trfs: Sequence[str],
    published: "Published",
    own_tasks: Collection[str],
    *,
    queries: bool,
) -> Choice:
    """Send what the version recommends for the task, or else the plain TRF.

    Only with `queries` may that be `query`.
    """
    question = posed.question
    named, by_task = bool(posed.named), published.manifest["accuracy"]
    same_kind = _is_same_kind(question, own_tasks)
    advice, first, ranked = _advised(question, trfs, published, same_kind)
    choice = replace(first_that_fits(posed, presenter, ranked), advice=advice)
    if first == QUERY and queries:
        choice = replace(choice, trf=QUERY, reading=choice.trf, why="")

    why = _why(advice, published, question.task if same_kind else None)
    if choice.trf != first:
        why = f"Version {published.number} would send {first}, which cannot be used here."
    probed = same_kind and question.task in by_task
    unfamiliar = None
    if probed or advice.router:
        router = published.routers.get("outcome") or published.routers[published.chosen]
        unfamiliar = router.unfamiliar(question) or (
            _other_direction(posed, published) if probed else None
        )
    warnings = [
        unfamiliar,
        _no_better_than_chance(question, choice.trf, published) if probed else None,
    ]
    if not probed and named and (labels := [task for task in own_tasks if task in by_task]):
        warnings.append(f"If this question is one of {some(labels)}, pass that as --task.")
    choice = replace(choice, why=why + choice.why, warnings=tuple(filter(None, warnings)))
    if choice.trf == first and not unfamiliar:
        return replace(choice, accuracy=advice.accuracy, tokens=advice.tokens)
    return choice


def _why(advice: Advice, published: "Published", task: str | None) -> str:
    number, recommendation = published.number, published.recommendation
    source = f"The {'evaluation' if recommendation.evaluated else 'probe'} of version {number}"
    if advice.router:
        basis = f" {source} recommends that router for {task}." if advice.graphs else ""
        return f"The {advice.router} router (version {number}) scores it highest.{basis}"
    if advice.trf != recommendation.otherwise.trf:
        return f"{source} recommends it for {task}."
    if advice.accuracy is None:
        return f"It is the plain TRF, as version {number} has too little evidence for another."
    return f"It is the plain TRF. {source} shows no better route for {task}."


def _other_direction(posed: PosedQuestion, published: "Published") -> str | None:
    """Warn if the probe's generated graphs were all directed and this is not, or the reverse."""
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
    """Take the first TRF that can hold the whole graph. Its `why` says what was ruled out."""
    ruled_out: dict[str, None] = {}
    for trf in ranked:
        form, shown = parse_trf(trf, tuple(presenter.texts)), posed.question.shown_in(trf)
        obstacle = picture_obstacle(shown) if form.style else None
        if not obstacle and (size := _least_characters(shown, form.text)) > MAX_PROMPT_CHARACTERS:
            obstacle = f"As {trf}, the prompt has at least {size:,} characters."
        if not obstacle:
            prompt = presenter.prompt(posed.question, trf, posed.told_arrow)
            if len(prompt.text) <= MAX_PROMPT_CHARACTERS:
                return Choice(trf, prompt, "".join(f" {reason}" for reason in ruled_out))
            obstacle = f"As {trf}, the prompt has {len(prompt.text):,} characters."
        ruled_out[obstacle] = None
    question = posed.question
    if question.graph.names and not any(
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
            if question.graph.names
            else "Ask about a node's neighbours, or pass a smaller graph."
            if any_text
            else "Try --trf list."
        )
        + " With --names, a query can count or rank over all of it." * is_aggregate(question)
    )


def _least_characters(question: Question, text: str | None) -> int:
    """Return a lower bound on a prompt's length, to spare writing out a huge one."""
    if text == "matrix":
        rows = question.inputs.hosts or question.nodes
        return 2 * rows * (question.nodes - (question.inputs.hosts or 0))
    return 2 * len(question.edges) + question.nodes * (text == "list") if text else 0
