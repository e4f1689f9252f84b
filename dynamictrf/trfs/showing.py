"""Choosing what a question is shown of its graph, within a budget of edges and of tokens."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, cached_property

from dynamictrf.graph.bounds import NEIGHBOURHOOD_HOPS, Bounds, NoNodeError
from dynamictrf.graph.chains import chain_edges
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.linking import subjects
from dynamictrf.graph.selection.features import LONGEST
from dynamictrf.graph.selection.learned import UNTRAINED, Learned
from dynamictrf.graph.selection.part import Part, Selection
from dynamictrf.graph.selection.relevance import Fact
from dynamictrf.graph.subgraph import OWN_TASK, Subgraph
from dynamictrf.question import Question, SmallGraph, Variant
from dynamictrf.tokens import token_counter
from dynamictrf.trfs.names import WIDE, parse_trf
from dynamictrf.trfs.prompts import IN_PLACE_OF_A_PICTURE, Presenter

# The routes to cut a part for, or what chooses them once the question has its first part.
Routes = Collection[str] | Callable[[Question], Collection[str]]

default_presenter = cache(Presenter)


def show(
    index: GraphIndex,
    text: str,
    bounds: Bounds,
    learned: Learned | None = None,
    *,
    about: Sequence[int] = (),
    routes: Routes = (),
    presenter: Presenter | None = None,
) -> Question:
    """Return an own question with the part of its graph to show. `about` gives its nodes.

    Its graph fits the budget as `triples`, and `shown_in` gives the part that fits for each of
    `routes`. Raise `NoNodeError` if the graph is large, and nothing in it fits the question.
    """
    if bounds.select == "neighbourhood":
        return index.neighbourhoods.question(text, about or index.names.in_text(text), bounds)
    presenter = presenter or default_presenter()
    parts = _Parts(index, text, bounds, learned or UNTRAINED, about, presenter)
    graph, variants = parts.fitting(IN_PLACE_OF_A_PICTURE, False), {}
    for route in routes(Question(OWN_TASK, graph, text)) if callable(routes) else routes:
        trf = parse_trf(route, tuple(presenter.texts))
        form = route.removesuffix(WIDE) if trf.text else IN_PLACE_OF_A_PICTURE
        if (own := parts.fitting(form, trf.wide)) != graph:
            variants[route] = Variant(own)
    return Question(OWN_TASK, graph, text, variants=variants)


class _Parts:
    """The parts for one question, which share its selections and differ in how they are written."""

    def __init__(
        self,
        index: GraphIndex,
        text: str,
        bounds: Bounds,
        learned: Learned,
        about: Sequence[int],
        presenter: Presenter,
    ) -> None:
        self._index, self._text, self._bounds, self._about = index, text, bounds, about
        self._selector, self._presenter = learned.selector(index), presenter
        self._count = token_counter(bounds.tokenizer)
        self._is_small = bounds.allow_all_of(index.graph)
        self._fitted: dict[tuple[str, bool], SmallGraph] = {}
        if not self._is_small:
            bounds.check_named(len(about))

    def fitting(self, form: str, wide: bool) -> SmallGraph:
        """Return all of a small graph, or else the best facts that fit when written in `form`."""

        def fill(graph: SmallGraph) -> float:
            written = self._presenter.describe(Question(OWN_TASK, graph, self._text), form)
            return self._count(written.text) / self._bounds.context_tokens

        if self._is_small and fill(self._whole) <= 1:
            return self._whole
        wide = wide and self._likely.sure  # A selection that is not sure is wide already.
        if (form, wide) not in self._fitted:
            self._fitted[form, wide] = self._cut(self._wide if wide else self._likely, fill)
        return self._fitted[form, wide]

    def _cut(self, selection: Selection, fill: Callable[[SmallGraph], float]) -> SmallGraph:
        """Cut a selection to the budget. Attributes go if they leave no room for any fact."""
        chosen = self._bounds.attributes

        def cut_with(attributes: Sequence[str]) -> tuple[Part, SmallGraph]:
            shown = cache(lambda part: part.shown(self._index.graph, attributes))
            part = selection.part(self._bounds.max_edges, lambda part: fill(shown(part)))
            return part, shown(part)

        part, shown = cut_with(chosen)
        if chosen and not part.edges and fill(shown) > 1:
            return replace(cut_with(())[1], incomplete=True)
        return shown

    @cached_property
    def _whole(self) -> SmallGraph:
        linker, graph = self._index.linker, self._index.graph
        linked = (
            node for mention in subjects(linker.mentions(self._text)) for node in mention.nodes
        )
        whole = Subgraph.whole(graph, self._about or list(linked))
        return whole.shown(graph, self._bounds.attributes)

    @cached_property
    def _likely(self) -> Selection:
        return self._select(widen=False)

    @cached_property
    def _wide(self) -> Selection:
        return self._select(widen=True)

    def _select(self, *, widen: bool) -> Selection:
        bounds, index = self._bounds, self._index
        selection = self._selector.select(
            self._text, bounds.max_edges, bounds.hops or LONGEST, about=self._about, widen=widen
        )
        selection = self._with_chains(selection)
        if selection.sure:
            return selection
        if self._is_small:
            every = range(index.graph.edge_count)
            return replace(_followed_by(selection, every), needed=frozenset(every))
        if not (selection.facts or selection.about):
            raise NoNodeError(
                "The question names no node, a search by its words finds none, and "
                f"{bounds.too_small_for(index.graph)}. Name a node, or give the nodes to start "
                "from as `about`."
            )
        if selection.about and (bounds.hops or 0) > NEIGHBOURHOOD_HOPS:
            # Relevance alone goes so far only along the relations that the question names.
            around = index.neighbourhoods.around(selection.about, (), bounds)
            known = selection.needed is not None and not around.cut
            needed = frozenset([*(selection.needed or ()), *around.edges]) if known else None
            return replace(_followed_by(selection, around.edges), needed=needed)
        return selection

    def _with_chains(self, selection: Selection) -> Selection:
        """Add the edges that a question about chains of any length needs, first if all fit."""
        edges, whole = chain_edges(self._index, self._text, selection.about)
        if whole and not edges:
            return selection
        known = whole and selection.needed is not None
        needed = frozenset([*(selection.needed or ()), *edges]) if known else None
        chains = [*map(Fact, edges[: self._bounds.max_edges] * (self._bounds.hops is None))]
        leads = len(edges) <= self._bounds.max_edges and not selection.sure
        facts = [*chains, *selection.facts] if leads else [*selection.facts, *chains]
        return replace(selection, facts=list(dict.fromkeys(facts)), needed=needed)


def _followed_by(selection: Selection, edges: Sequence[int]) -> Selection:
    return replace(selection, facts=[*selection.facts, *map(Fact, edges)])
