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
    much those their by for or than nobody nothing none neither everybody several two three"""
)
# Plurals that change what is asked, and so never stand for the nodes.
TELLING = _words(
    """ways paths routes orders orderings sorts matchings cycles loops leaves roots sources sinks
    hubs neighbours neighbors weights costs times unless less across minus plus as yes ends groups
    levels layers components triangles odds evens ties backwards degrees edges roads links streets
    bridges arcs connections sideways returns always friends successors predecessors colours colors
    labels numbers values names"""
)

_WAY = r"(?:path|route|way|trip|journey|walk|connection|itinerary|flight|drive)"
_COST = r"(?:cost|weight|distance|length|time|price)"
_STEPS = r"(?:hops|steps|stops|jumps|legs|transfers|degrees of separation)"
_EDGES = r"(?:edges|links|roads|flights)"
_LEAST = r"(?:least|lowest|smallest|minimum|minimal|min|fewest|minimi[sz](?:es?|ing)(?: the)?)"
_GO = r"(?:get|go|travel|drive|walk|fly|ride|sail|move|reach|pass|flow|make it)"
_SEND = r"(?:send|ship|pump|push|move|deliver|transfer|transport|carry)"
_SENT = r"(?:sent|shipped|pumped|pushed|moved|delivered|transferred|transported|carried)"
_CYCLE = r"(?:cycle|loop|circle|circuit|circular route|round trip)s?\b"
_STOP = (
    r"(?:every|each|all(?: of)?(?: the)?) (?!edge|road|link|street|bridge|arc|connection|pipe"
    r"|line|path|route|other|leaf|leaves|neighbo)[a-z]+"
)
_TRAVEL = ENDS | _words(
    """what which how get getting go going goes travel travelling traveling take drive walk fly
    reach path route way has have total length cost weight distance long far much along for
    connecting connects joining joins leads leading lies lie"""
)
_JOINED = ENDS | _words(
    """any some exist exists get go goes travel drive walk fly path route way able somehow whether
    if check indirectly connecting connects joining joins leading leads lead belong for"""
)
_ANY = _words(
    """any at least whether if check exist exists contain contains have has anywhere somewhere
    present among"""
)
_ORDERING = _words(
    """what which valid correct right feasible good all order ordering sequence take taken run
    done complete completed execute executed perform performed build built install installed
    process processed schedule scheduled list respects respecting satisfies so put for produce
    return must have happen compile compiled deploy deployed read study learn tackle start finish
    carry carried apply applied load loaded everything them how"""
)
_FLOW = ENDS | _words(
    """what value amount total rate get go through across per second minute hour day send pushed
    sent at most pipes roads"""
)
_PAIRING = _words(
    """what size number to with between and at most once same time simultaneously their they want
    suitable job task partner slot shift role position room tutor mentor seat bipartite for how
    large big people staff up"""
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
        rf"{_LEAST}(?: possible| number of)? (?:{_STEPS}|{_EDGES})|how many {_STEPS}|hop distance"
        # "How many roads from A to B?" may as well count the direct ones.
        rf"|how many {_EDGES}(?=.* (?:needed|required|need|apart|away|separate|it take)\b)"
        rf"|(?:shortest {_WAY} (?P<keep>.*))?(?:in|by)(?: number of)? (?:{_STEPS}|{_EDGES})",
        (2,),
        _TRAVEL | _words("needed required uses using apart away takes separate"),
        hops=True,
    ),
    Phrasing(
        "shortest_path",
        rf"(?:shortest|cheapest|quickest|fastest|lightest|best|optimal|least (?:expensive|costly)"
        rf"|most (?:efficient|economical)|{_LEAST}(?: total)? {_COST})"
        rf"(?: possible| weighted| driving| walking)? {_WAY}"
        rf"|(?:shortest|{_LEAST})(?: total| travel| driving)? {_COST}|how far(?: apart| away)?"
        r"|(?<=what is the )distance|^distance|how (?:(?:do|can|should) (?:i|we|you)|to) get"
        r"|(?:cheapest|quickest|fastest|shortest|most cheaply|costs?(?: the)? least)$"
        r"|as (?:cheaply|quickly|fast) as possible|how much (?:does|will|would) it cost"
        r"|how long (?:does|will|would) it take|how (?:quickly|fast|cheaply) can"
        r"|how many (?:km|kilomet(?:re|er)s|miles|minutes|hours)(?! can)|\bdirections\b"
        rf"|which {_WAY} should|^(?:find|give|show|plan)(?: me)? a {_WAY}",
        (2,),
        _TRAVEL | _words("cheapest quickest fastest shortest cheaply quickly roads plan"),
    ),
    Phrasing(
        "max_flow",
        r"max(?:imum|imal)? ?(?:possible |total |rate of )?(?:flow|throughput)"
        r"|(?:largest|greatest) flow"
        r"|(?:how (?:much|many)|maximum amount(?: of)?|the most)"
        r"(?: (?!time|money|path|route|way|road|edge|link|node|hop|step|stop)\w+)?(?: per \w+)?"
        r"(?: that)?(?: i| we)? (?:can|could) "
        rf"(?:{_GO}|be {_SENT}|(?:i |we |the network )?{_SEND})\b",
        (2,),
        _FLOW,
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
        r"(?:connected|linked|joined) (?P<keep>.*)by (?:an?|any|some) (?:path|route)"
        r"|\b(?:(?:roads )?connect(?:ed|ion)?|reach(?:able|ed)|accessible|path|route|way|lead"
        rf"|{_GO})\b"
        r"(?:(?: to| with| from)? (?:each other|one another))?"
        r"|(?:in|to) the same (?:connected )?component",
        (2,),
        _JOINED,
        yes_or_no=True,
    ),
    Phrasing(
        "cycle",
        r"(?:circular|cyclic) (?:dependenc(?:y|ies)|(?:reference|import)s?)"
        rf"|\b(?:dependency|directed) {_CYCLE}"
        rf"|{_CYCLE} (?:in|among)(?: the| these| my)? dependencies"
        rf"|dependencies (?:have|contain|form)(?: an?| any)? {_CYCLE}",
        (0,),
        _ANY,
        yes_or_no=True,
        any_plural=True,
        directed=True,
    ),
    Phrasing(
        "cycle",
        # "Do the nodes have loops?" asks about edges from a node to itself.
        r"(?:there(?: exist)?|contains?|includes?|forms?|has|(?<!nodes )have|any|check for|detect"
        rf"|{_GO}(?: a?round)? in)(?: an?| any| at least one)? {_CYCLE}"
        r"|\bcyclic\b|a cycle exists?",
        (0,),
        _ANY | _words("road roads edges links pipes streets connections"),
        yes_or_no=True,
    ),
    Phrasing(
        "hamilton_path",
        r"hamilton(?:ian)? path"
        r"|(?:(?:visit|cover)(?:s|ing)?|(?:go(?:es)? |pass(?:es|ing)? )?through)"
        rf" {_STOP} (?:(?:exactly |just |only )?once"
        r"|without (?:repeat(?:s|ing(?: any| one)?)|visiting (?:any|one) twice))",
        (0, 1),
        _TOUR,
        yes_or_no=None,
    ),
    Phrasing(
        "topological_sort",
        r"topo(?:logical(?:ly)?)? ?(?:sort(?:ed|ing)?|order(?:ing)?)"
        r"|(?:sort|order|list) (?P<keep>.*)(?:topologically|by dependenc(?:y|ies)"
        r"|so(?: that)? (?:every |each |all )?(?:dependenc|prerequisite)\w+ comes? first)"
        r"|(?:what|which) (?:order(?:ing)?|sequence)\b(?! is| are| was)|order in which"
        r"|(?:valid|build|install|dependency|execution|correct|right) "
        r"(?:order(?:ing)?|sequence|schedule)\b|how (?:should|can|do) (?:i|we) (?:order|schedule)"
        r"|\border(?:ing)?\b(?=.* (?:dependenc|prerequisite))",
        (0,),
        _ORDERING | _words("by"),
        any_plural=True,
    ),
    Phrasing(
        "matching",
        r"(?:max(?:imum)?|largest|biggest)(?: possible| cardinality| size| bipartite)* matching"
        r"|(?:how many|(?:maximum|largest) number of) (?P<keep>[a-z]+s |people |staff )"
        r"(?:that |who )?can(?: i| we)? (?:(?:be )?(?:match|assign|pair|fill|staff|cover)(?:ed)?\b"
        r"|(?:get|be given)(?= an? ))"
        r"|(?:how many|(?:maximum|largest) number of) pairs(?: that)?(?: i| we)? can(?: i| we)? "
        r"(?:be )?(?:form(?:ed)?|ma[dk]e)"
        r"|^(?:match|assign|pair)(?: up)? as many (?=.* as possible)",
        (0,),
        _PAIRING | _words("as"),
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
        r"|^is there an? (?:edge|link|road)\b"
        r"|^how many (?:edges|links|roads|connections)\b(?!.*@.*@)"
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

ASKS_YES_OR_NO = re.compile(
    r"^(?:(?:i m |i am |starting )?(?:from|at|in) @ )?"
    r"(?:is|are|can|could|would|does|do|has|any|check|detect)\b|\b(?:whether|if)\b"
)
# Said around a question without changing it.
ASIDES = re.compile(
    rf"^(?:please |(?:can|could|would) you (?!{_GO}\b))+"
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
    rf"\b(?P<lead>can|could|for|does|should){_TRAVELLER}(?= (?:to )?(?:{_GO}|visit)\b)": "i",
    rf"(?P<lead>^can (?:i|we)|\bto) {_SEND}{_TRAVELLER}(?= from| to| between)": "get",
}
# What a question may ask to have least or most of, and the headings that go with each.
MEASURES = {
    "cost": (
        rf"cheap|expensive|economical|{_LEAST}(?: total)? (?:cost|price)|it cost"
        r"|costs?(?: the)? least",
        "cost costs price fare toll",
    ),
    "time": (
        rf"fast|quick|(?:shortest|{_LEAST})(?: \w+)? time|how long \w+ it take"
        r"|many (?:minute|hour)s",
        "time minutes hours duration latency",
    ),
    "distance": (r"short|far\b|many (?:km|kilomet|miles)", "distance dist length km miles"),
    "capacity": (r"flow|throughput|how (?:much|many) .*\bcan\b", "capacity cap bandwidth"),
}
# The words that name a column outright: "by minutes", "the lowest toll".
NAMES_A_MEASURE = re.compile(
    rf"\b(?:by|in|using|in terms of|shortest|{_LEAST})(?: the| total| edge| travel)* (?!the\b)(\w+)"
)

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
