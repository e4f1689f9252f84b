"""An experiment's questions as the model is shown them. They are stored when first made."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dynamictrf.console import progress
from dynamictrf.digest import digest
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.evaluation.methods import NEIGHBOURHOOD, STEPS
from dynamictrf.graph.bounds import NoNodeError, Select
from dynamictrf.graph.selection.learned import UNTRAINED, Learned
from dynamictrf.question import Question, SmallGraph, Variant
from dynamictrf.readers.graphs.listing import no_collection
from dynamictrf.readers.own_questions import NOTHING, Asked, outside_of
from dynamictrf.readers.text import quoted
from dynamictrf.routers.recommendation import DEFAULT_TRF, reading_trf
from dynamictrf.stages.question_sets import (
    OwnFile,
    Picked,
    held_out_sets,
    opened,
    probe_set,
    with_plugins,
)
from dynamictrf.stages.selecting import (
    SELECTION_VERSION,
    Selecting,
    folds_of,
    keys_of,
    open_selector,
    todays_selecting,
    trained_selectors,
)
from dynamictrf.stages.stored_questions import Made, StoredQuestions, file_digest
from dynamictrf.trfs.computed import COMPUTED, QUERY, is_aggregate, showing_the_graph
from dynamictrf.trfs.showing import show


def probe_questions(ws: Workspace) -> list[Question]:
    """Return the probe's questions. An own one is shown the part that its fold's selector chose."""
    picked, folds = probe_set(ws), trained_selectors(ws).folds
    selectors = [folds[fold] if folds else None for fold in folds_of(picked)]
    questions = _selected(ws, picked, ws.select, selectors)
    if ws.tables.used_digests():
        evaluation_sets(ws)  # While the plug-in is here: `status` needs them too.
    return questions


def evaluation_sets(ws: Workspace, selecting: Selecting | None = None) -> dict[str, list[Question]]:
    """Return the evaluation's sets by name, behind a version's selector or else today's."""
    sets = held_out_sets(ws)
    if selecting is None and any(picked.file for picked in sets.values()):
        selecting = todays_selecting(ws)
    select, selector = selecting or Selecting(ws.select)
    shown = {
        name: _selected(ws, picked, picked.select or select, [selector] * len(picked.questions))
        for name, picked in sets.items()
    }
    needed = ws.tables.used_digests() or QUERY in ws.experiment.probe.trfs
    if (files := opened(ws)).graphs and not needed:
        with suppress(UserError):  # Whatever needs the probe says what is wrong with it.
            probe_questions(ws)
        files.close()  # Graphs can take a gigabyte.
    return shown


def row_of(ws: Workspace, question: Question) -> Asked | None:
    """Return an own question's whole graph and bounds, or None if its row held only the part."""
    for picked in (probe_set(ws), *held_out_sets(ws).values()):
        if picked.file and (asked := picked.file.asked_in_words(question)):
            return asked
    return None


def graphs_digest(ws: Workspace) -> str:
    """Return a digest of the files of own questions and of their graphs, without parsing them."""
    files = (picked.file for picked in (probe_set(ws), *held_out_sets(ws).values()))
    return digest({"files": sorted({file.version for file in files if file})})


def _selected(
    ws: Workspace, picked: Picked, select: Select, selectors: Sequence[str | None]
) -> list[Question]:
    """Give each own question of a set the part that its selector chooses, and its direct answer."""
    if (file := picked.file) is None or not (select == "learned" or any(selectors)):
        return picked.questions
    own = [(q, name) for q, name in zip(picked.questions, selectors, strict=True) if q.is_own]
    routes, bounds, wording = _routes(ws), file.options.bounds, ws.experiment.prompts
    recipe = {
        "file": file.version,
        "questions": [(question.id, selector) for question, selector in own],
        "bounds": [select, bounds.hops, bounds.context_tokens, _digest_of(bounds.tokenizer)],
        "routes": sorted(routes),
        "wording": [ws.pins["prompts"], wording and _digest_of(Path(wording))],
        "plugins": ws.tables.digests if any(map(ws.tables.adds_text, routes)) else None,
        "selection": SELECTION_VERSION,
    }
    stored, kept = StoredQuestions(ws, recipe), opened(ws).selected
    if stored.name not in kept:
        shown = iter(stored.get(lambda: _make(ws, file, own, select, routes)))
        questions = (_beside(next(shown), q) if q.is_own else q for q in picked.questions)
        kept[stored.name] = with_plugins(ws, list({q.id: q for q in questions}.values()))
    return kept[stored.name]


def _digest_of(path: Path | None) -> str | None:
    return file_digest(path / "tokenizer.json" if path.is_dir() else path) if path else None


def _routes(ws: Workspace) -> list[str]:
    """Return every route that a question may be sent by. Each needs a part within the budget."""
    steps = (step for baseline in ws.experiment.evaluation.baselines for step in STEPS[baseline])
    others = (DEFAULT_TRF if step.wording else step.label for step in steps)
    return list(dict.fromkeys([*ws.experiment.probe.trfs, *others]))


def _beside(shown: Question, plain: Question) -> Question:
    """Add the plain neighbourhood as a variant, for the evaluation's row of that name."""
    if plain.graph == shown.graph:
        return shown
    variant = Variant(plain.graph, plain.known.outside)
    return replace(shown, variants={**shown.variants, NEIGHBOURHOOD.name: variant})


@no_collection()
def _make(
    ws: Workspace,
    file: OwnFile,
    own: Sequence[tuple[Question, str | None]],
    select: Select,
    routes: Sequence[str],
) -> Made:
    shown = []
    with progress("Selecting", len(own)) as advance:
        for question, selector in own:
            if asked := file.asked.get(question.id):
                learned = open_selector(ws, selector)
                learned = UNTRAINED if learned.saw(keys_of(question, asked)) else learned
                direct = learned.direct(asked.index, question.text or "", asked.about).answer
                question = replace(question, direct=(direct and tuple(direct)) or None)
                if select == "learned":
                    question = _with_parts(ws, question, asked, learned, routes)
            shown.append(question)
            advance(1)
    # A query can count or rank over the whole graph, from no node.
    lost = [q.text or "" for q in shown if not (q.nodes or (QUERY in routes and is_aggregate(q)))]
    if 2 * len(lost) > len(shown):
        raise UserError(
            f"{file.path}: {len(lost):,} of {len(shown):,} questions name no node of their graph, "
            f"and a search by their words finds none. The first is {quoted(lost[0])}.\n"
            "Check that this is the right graph, or give the rows `about`."
        )
    return shown, {}


def _with_parts(
    ws: Workspace, question: Question, asked: Asked, learned: Learned, routes: Sequence[str]
) -> Question:
    """Return the question with its selected parts, each with the answers that it lacks."""

    def variant(graph: SmallGraph) -> Variant:
        return Variant(graph, outside_of(graph, question.known.values or (), asked.index) or None)

    reading = reading_trf(ws.experiment.probe.trfs)
    bounds, text = replace(asked.bounds, select="learned"), question.text or ""
    try:
        shown = show(
            asked.index,
            text,
            bounds,
            learned,
            about=asked.about,
            routes=showing_the_graph(routes),
            presenter=ws.presenter,
        )
    except NoNodeError:
        shown = replace(question, graph=NOTHING)
    graph, outside = variant(shown.graph)
    variants = {route: variant(other.graph) for route, other in shown.variants.items()}
    if reading in variants:  # It is read where a computed route gives no answer.
        variants |= {route: variants[reading] for route in COMPUTED if route in routes}
    known = replace(question.known, outside=outside)
    return replace(question, graph=graph, known=known, variants=variants)
