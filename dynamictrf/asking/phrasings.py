"""The English in which the known problems are asked.

A question is a known problem only if it has that problem's cue and every other word in it is
harmless there. So "longest", "avoiding" or "how many paths" needs no rule of its own: any word
that is not listed makes it a free question, whose answer is never called verified.

The patterns see lower-case words between single spaces, with `@` for each node.
"""

import re
from dataclasses import dataclass

FREE = "free"
NEIGHBOURHOOD = "neighbourhood"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True)
class Phrasing:
    task: str
    cue: str
    nodes: tuple[int, ...]  # how many nodes the question may name
    words: frozenset[str]
    yes_or_no: bool | None = False  # None: either, as in "Is there a Hamilton path?"
    any_plural: bool = False  # "courses" or "nurses" may stand for the nodes
    hops: bool = False
    directed: bool = False  # the wording implies that edges are one-way


COMMON = _words(
    """@ a an the is are there be can could do does should would will i we you me us my our it
    its this these that given please tell show give find compute calculate determine work out know
    want need like to of in on graph network map node vertex nodes vertices s possible
    help hi hello thanks"""
)
ENDS = _words(
    """from between and start starting starts begin beginning begins end ending ends finish
    finishing at source sink target destination origin as am m with city town station"""
)
# Words that never stand for a mistyped name.
GENERIC = _words(
    """every each all any some other others another else everything everywhere everyone anything
    anywhere anyone somewhere something itself them both either most least more nearest closest
    farthest furthest first last next no not which what who where here rest whole entire only still
    also ever really directly without via through avoiding except if when after before back many
    much those their by for or than"""
)
# Plurals that change what is asked, and so never stand for the nodes.
TELLING = _words(
    """ways paths routes orders orderings sorts matchings cycles loops leaves roots sources sinks
    hubs neighbours neighbors weights costs times unless less across minus plus as yes ends groups
    levels layers components triangles odds evens ties backwards degrees edges roads links streets
    bridges arcs connections sideways returns always friends successors predecessors"""
)

_WAY = r"(?:path|route|way|trip|journey|walk|connection|itinerary)"
_COST = r"(?:cost|weight|distance|length|time|price)"
_HOPS = r"(?:hops|steps|stops|edges|links|jumps|legs|roads|transfers|flights)"
_LEAST = r"(?:least|lowest|smallest|minimum|minimal|min|fewest)"
_TRAVEL = ENDS | _words(
    """what which how get getting go going goes travel travelling traveling take drive walk reach
    path route way has have total length cost weight distance long far much along for connecting
    connects joining joins leads leading lies lie"""
)
_JOINED = ENDS | _words(
    """any some exist exists get go travel drive walk path route way able somehow whether if check
    indirectly connecting connects joining joins leading leads lead"""
)
_ANY = _words("any at least whether if check exist exists contain contains have has")
_ORDERING = _words(
    """what which valid correct right feasible good all order ordering sequence take taken run
    done complete completed execute executed perform performed build built install installed
    process processed schedule scheduled list respects respecting satisfies so put for produce
    return"""
)
_FLOW = ENDS | _words(
    "what value amount total rate get go through across per second hour day send pushed sent at"
)
_PAIRING = _words(
    """what size number to with between and at most once same time simultaneously their they want
    suitable job task partner slot shift role position room bipartite for how large big"""
)
_TOUR = _words(
    """what which how from start starting starts begin beginning begins at path route way walk exist
    exists have has contain contains any take go and order so whether if"""
)
_LINKING = _words(
    """between and from edge link connection tie linked connected connect friends friend become
    form collaborate cite interact exist future whether if have hidden missing each other with"""
)

PHRASINGS = (
    Phrasing(
        "shortest_path",
        rf"{_LEAST}(?: possible| number of)? {_HOPS}|how many {_HOPS}"
        rf"|(?:shortest {_WAY} (?P<keep>.*))?(?:in|by)(?: number of)? {_HOPS}|hop distance",
        (2,),
        _TRAVEL | _words("needed required uses using apart away takes separate"),
        hops=True,
    ),
    Phrasing(
        "shortest_path",
        rf"(?:shortest|cheapest|quickest|fastest|lightest|best|optimal|least (?:expensive|costly)"
        rf"|most efficient|{_LEAST}(?: total)? {_COST})(?: possible| weighted)? {_WAY}"
        rf"|(?:shortest|{_LEAST})(?: total| travel)? {_COST}|how far(?: apart| away)?"
        r"|(?<=what is the )distance|^distance|how (?:do|can|should) (?:i|we|you|one) get"
        r"|(?:cheapest|quickest|fastest|shortest|most cheaply)$"
        r"|as (?:cheaply|quickly|fast) as possible|how much (?:does|will|would) it cost",
        (2,),
        _TRAVEL | _words("cheapest quickest fastest shortest cheaply quickly roads"),
    ),
    Phrasing(
        "max_flow",
        r"max(?:imum|imal)? ?(?:possible |total )?(?:flow|throughput)|(?:largest|greatest) flow"
        r"|(?:how (?:much|many)|maximum amount(?: of)?|the most)(?: \w+)?(?: that)? (?:can|could)"
        r"(?: i| we)? (?:flow|send|pump|push|ship|be (?:sent|pumped|pushed|shipped|transported))"
        r"|how much \w+ can (?:go|get|pass|travel)",
        (2,),
        _FLOW | _words("most"),
    ),
    Phrasing(
        "link_prediction",
        r"\b(?:likely|predict|probable|hidden|missing)\b|^(?:will|should)\b",
        (2,),
        _LINKING,
        yes_or_no=None,
    ),
    Phrasing(
        "connectivity",
        r"\b(?:connect(?:ed|ion)?|reach(?:able|ed)?|path|route|way|get|go|travel|drive|walk)\b"
        r"(?:(?: to| with| from)? (?:each other|one another))?"
        r"|in the same (?:connected )?component",
        (2,),
        _JOINED,
        yes_or_no=True,
    ),
    Phrasing(
        "cycle",
        r"circular dependenc(?:y|ies)|dependency (?:cycle|loop)s?|\bdirected cycles?",
        (0,),
        _ANY,
        yes_or_no=True,
        any_plural=True,
        directed=True,
    ),
    Phrasing(
        "cycle",
        r"(?:there(?: exist)?|contains?|has|have|any|check for|detect)(?: an?| any| at least one)? "
        r"(?:cycle|loop|circuit|circular route|round trip)s?\b|\bcyclic\b|a cycle exists?",
        (0,),
        _ANY | _words("road roads"),
        yes_or_no=True,
    ),
    Phrasing(
        "hamilton_path",
        r"hamilton(?:ian)? path|(?:visit(?:s|ing)?|(?:go(?:es)? |pass(?:es|ing)? )?through) "
        r"(?:every|each|all(?: of)?(?: the)?) (?!edge|road|link|street|bridge|arc|connection|pipe"
        r"|line|path|route|other|leaf|leaves|neighbo)[a-z]+ (?:exactly |just |only )?once",
        (0, 1),
        _TOUR,
        yes_or_no=None,
    ),
    Phrasing(
        "topological_sort",
        r"topo(?:logical(?:ly)?)? ?(?:sort(?:ed|ing)?|order(?:ing)?)|sort (?P<keep>.*)topologically"
        r"|(?:what|which|valid|build|dependency|execution|correct|right) order(?:ing)?\b"
        r"|order in which|\border(?:ing)?\b(?=.* (?:dependenc|prerequisite))",
        (0,),
        _ORDERING | _words("by"),
        any_plural=True,
    ),
    Phrasing(
        "matching",
        r"(?:max(?:imum)?|largest|biggest)(?: possible| cardinality| size| bipartite)* matching"
        r"|(?:how many|(?:maximum|largest) number of) (?P<keep>[a-z]+s |people |staff )"
        r"(?:that |who )?can(?: i| we)? (?:(?:be )?(?:match|assign|pair|fill|staff)(?:ed)?\b"
        r"|get(?= an? ))",
        (0,),
        _PAIRING | _words("people staff up"),
        any_plural=True,
    ),
    Phrasing(
        "node_classification",
        r"\b(?:class|category|label|classify)\b",
        (1,),
        _words("what which belong belongs have has predict likely most for"),
    ),
    Phrasing(
        NEIGHBOURHOOD,
        r"\b(?:neighbou?r(?:s|hood)?|adjacent|(?:in |out )?degree|friends|co ?authors|next to"
        r"|collaborators|successors|predecessors|direct(?:ly)?(?: connected| linked)?)\b"
        r"|^is there an? (?:edge|link|road)\b|^how many (?:edges|links|roads|connections)\b"
        r"|within (?:[1-3]|one|two|three) (?:hop|step)s?"
        r"|\b(?:[1-3]|one|two|three) (?:hop|step)s? (?:away|from|neighbou?r(?:s|hood))",
        (1, 2),
        _words(
            """what which who how many list name all have has common shared share mutual both and
            between from edge link road connection away with number count"""
        ),
        yes_or_no=None,
        any_plural=True,
    ),
)

ASKS_YES_OR_NO = re.compile(r"^(?:is|are|can|could|does|do|any|check|detect)\b|\b(?:whether|if)\b")
# Said around a question without changing it.
ASIDES = re.compile(
    r"^(?:please |(?:can|could|would) you )+|(?:(?:please )?(?:answer|say|reply) (?:with )?)?"
    r"yes or no|\bat all\b|(?<=\bcan )one\b"
    r"|\b(?:(?:weighted|directed|undirected|bipartite|flow|road|following) )+(?=graph|network)"
    r"|(?:and |please )?explain(?: briefly| why| your answer| your reasoning)?$"
)
# Words that hint at a weight column, for a file that has several.
MEASURES = {
    r"cheap|expensive|cost|price": "cost costs price fare toll",
    r"fast|quick": "time minutes hours duration latency",
    r"short|far\b": "distance dist length km miles",
    r"flow|throughput": "capacity cap bandwidth",
}

# A name made of these words needs its place in the sentence to show that it is a name.
VOCABULARY = COMMON.union(
    GENERIC,
    TELLING,
    *(phrasing.words for phrasing in PHRASINGS),
    _words(
        """shortest longest best optimal least minimum maximum min max largest flow cycle loop
        connected reachable reached adjacent neighbour neighbor degree direct hop hops step steps
        stops price matching sort topological hamilton hamiltonian visit visits visiting exactly
        class category label weighted directed undirected explain unique acyclic cyclic tree"""
    ),
)
