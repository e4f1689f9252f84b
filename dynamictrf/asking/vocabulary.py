"""The words and patterns that the phrasings of all tasks share.

A question is a known problem only if it has that problem's cue and every other word in it is
harmless there. So "longest", "avoiding" or "how many paths" needs no rule of its own: any word
that is not listed makes it a free question, whose answer is never called verified.

The patterns see lower-case words between single spaces, with `@` for each node.
"""

import re
from dataclasses import dataclass


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True)
class Phrasing:
    """One way to ask for a task."""

    cue: str  # the pattern that the question must hold
    nodes: tuple[int, ...]  # how many nodes the question may name
    words: frozenset[str]  # those allowed outside the cue, beside the common ones
    yes_or_no: bool | None = False  # None: either, as in "Is there a Hamilton path?"
    any_plural: bool = False  # "courses" or "nurses" may stand for the nodes
    hops: bool = False  # edges are counted, whatever they weigh
    either_way: bool = False  # the wording ignores directions, as "roads that meet at" does
    counts_nodes: bool = False  # neighbours are counted, so parallel edges make no difference
    directed: bool = False  # the wording implies that edges are one-way
    needs_nodes: bool = False  # asked with no node at all, it is an error and not a free question
    rank: int = 10  # where the cues of several problems are found, the lowest counts


COMMON = words(
    """@ a an the is are there be can could do does should would will i we you me us my our it
    its this these that given please tell show give find compute calculate determine work out know
    want need like to of in on graph network map node vertex nodes vertices s possible
    help hi hello thanks"""
)
ENDS = words(
    """from between and start starting starts begin beginning begins end ending ends finish
    finishing at source sink target destination origin as am m with city town station"""
)
# Words that never stand for a mistyped name.
GENERIC = words(
    """every each all any some other others another else everything everywhere everyone anything
    anywhere anyone somewhere something itself them both either most least more nearest closest
    farthest furthest first last next no not which what who where here rest whole entire only still
    also ever really directly without via through avoiding except if when after before back many
    much those their by for or than nobody nothing none neither everybody several two three"""
)
# Plurals that change what is asked, and so never stand for the nodes.
TELLING = words(
    """ways paths routes orders orderings sorts matchings cycles loops leaves roots sources sinks
    hubs neighbours neighbors weights costs times unless less across minus plus as yes ends groups
    levels layers components triangles odds evens ties backwards degrees edges roads links streets
    bridges arcs connections sideways returns always friends successors predecessors colours colors
    labels numbers values names"""
)

WAY = r"(?:path|route|way|trip|journey|walk|connection|itinerary|flight|drive)"
EDGES = r"(?:edges|links|roads|flights)"
LEAST = r"(?:least|lowest|smallest|minimum|minimal|min|fewest|minimi[sz](?:es?|ing)(?: the)?)"
GO = r"(?:get|go|travel|drive|walk|fly|ride|sail|move|reach|pass|flow|make it)"
SEND = r"(?:send|ship|pump|push|move|deliver|transfer|transport|carry)"

EVERY = (
    r"(?:every|each|all(?: of)?(?: the)?) (?!edge|road|link|street|bridge|arc|connection|pipe"
    r"|line|path|route|other|leaf|leaves|neighbo)[a-z]+"
)
LARGEST = r"(?:max(?:imum)?|largest|biggest)(?: possible| size| sized| cardinality)?"
SMALLEST = r"(?:min(?:imum)?|smallest)(?: possible| size| sized| cardinality)?"
NODE = r"(?:the )?(?:node |vertex )?@"
NODES = r"(?:nodes|vertices)"
EDGE = r"(?:edge|link|road|arc|arrow|connection)"
NEIGHBOUR = r"(?:(?:direct |immediate )?neighbou?r|friend)"
_JOINED = r"(?:connected|linked|joined)"
ADJACENT = rf"(?:adjacent|next|directly {_JOINED}|{_JOINED} directly|{_JOINED} by an edge)"
_GRAPH = r"(?:it|(?:the |this |that |my |our )?(?:given |whole |entire )?(?:graph|network|map))"
# All that may follow a cue whose question would change with even a common word: "of a node".
OF_THE_GRAPH = (
    rf"(?: (?:are there|there are|are|exist|(?:does|do) (?:{_GRAPH}|we|i) (?:have|contain)"
    rf"|{_GRAPH} (?:has|contains)|(?:in|of|on) {_GRAPH}|in total|in all|altogether|please))*$"
)


def counting(things: str) -> Phrasing:
    """Return the phrasing that asks how many of `things` the whole graph has."""
    return Phrasing(
        r"(?:(?:how many|(?:number|count) of|count(?: all)?(?: the)?)(?: total| distinct"
        r"| different)?"
        rf" (?:{things})s?|(?:{things}) count){OF_THE_GRAPH}",
        (0,),
        words("what total"),
    )


# A free question of this kind is shown only the neighbourhood of its nodes.
NEIGHBOURHOOD = Phrasing(
    r"\b(?:neighbou?r(?:s|hood)?|adjacent|(?:in |out )?degree|friends|co ?authors|next to"
    r"|collaborators|successors|predecessors|direct(?:ly)?(?: connected| linked)?)\b"
    r"|^is there an? (?:edge|link|road)\b"
    r"|^how many (?:edges|links|roads|connections)\b(?!.*@.*@)"
    r"|within (?:[1-3]|one|two|three) (?:hop|step)s?"
    r"|\b(?:[1-3]|one|two|three) (?:hop|step)s? (?:away|from|neighbou?r(?:s|hood))",
    (1, 2),
    words(
        """what which who how many list name all have has common shared share mutual both and
            between from edge link road connection away with number count"""
    ),
    yes_or_no=None,
    any_plural=True,
)

ASKS_YES_OR_NO = re.compile(
    r"^(?:(?:i m |i am |starting )?(?:from|at|in) @ )?"
    r"(?:is|are|can|could|would|does|do|has|any|check|detect)\b|\b(?:whether|if)\b"
)
# Said around a question without changing it.
ASIDES = re.compile(
    rf"^(?:please |(?:can|could|would) you (?!{GO}\b))+"
    r"|\bus(?:e|ing) dijkstra(?: s algorithm)?(?: to)?"
    r"|(?:(?:please )?(?:answer|say|reply) (?:with )?)?yes or no|\bor not$|\bat all\b"
    r"|\bin (?:my|the|this) (?:data|file)$"
    r"|\bdirectly or indirectly|\bby road\b|\b(?:using|along|on|over) (?:the|these) roads"
    r"|\b(?:(?:weighted|directed|undirected|bipartite|flow|road|following) )+(?=graph|network)"
    r"|(?:and |please )?explain(?: briefly| why| your answer| your reasoning)?$"
)
# Who or what travels changes nothing: "can a truck get" and "can we ship goods" are "can i get".
_TRAVELLER = r"(?: an?| the| my| our)? (?P<noun>[a-z]+)"
TRAVELLERS = {
    rf"\b(?P<lead>can|could|for|does|should){_TRAVELLER}(?= (?:to )?(?:{GO}|visit)\b)": "i",
    rf"(?P<lead>^can (?:i|we)|\bto) {SEND}{_TRAVELLER}(?= from| to| between)": "get",
}
# What a question may ask to have least or most of: its cue, and the headings that go with it.
MEASURES = {
    "cost": (
        rf"cheap|expensive|economical|{LEAST}(?: total)? (?:cost|price)|it cost"
        r"|costs?(?: the)? least",
        "cost costs price fare toll",
    ),
    "time": (
        rf"fast|quick|(?:shortest|{LEAST})(?: \w+)? time|how long \w+ it take"
        r"|many (?:minute|hour)s",
        "time minutes hours duration latency",
    ),
    "distance": (r"short|far\b|many (?:km|kilomet|miles)", "distance dist length km miles"),
    "capacity": (r"flow|throughput|how (?:much|many) .*\bcan\b", "capacity cap bandwidth"),
    "best": (r"best|optimal|efficient|should|how (?:do|can|to)|directions", ""),
}
# The words that name a column outright: "by minutes", "the lowest toll".
NAMES_A_MEASURE = re.compile(
    rf"\b(?:by|in|using|in terms of|shortest|{LEAST})(?: the| total| edge| travel)* (?!the\b)(\w+)"
)

# The words of graph questions, besides each phrasing's own.
GRAPH_WORDS = COMMON.union(
    GENERIC,
    TELLING,
    NEIGHBOURHOOD.words,
    words(
        """shortest longest best optimal least minimum maximum min max largest flow cycle loop
        connected reachable reached adjacent neighbour neighbor degree direct hop hops step steps
        stops price matching sort topological hamilton hamiltonian visit visits visiting exactly
        class category label weighted directed undirected explain unique acyclic cyclic tree
        average mean median highest lowest"""
    ),
)
