"""The wordings by which `ask` knows each built-in task. Any other needs `--task`.

A pattern sees lower-case words between single spaces, with `@` for each node. A question fits a
phrasing if it has the cue, and every word outside the cue is among the phrasing's `words`.
"""

from dynamictrf.asking.vocabulary import (
    ADJACENT,
    EDGE,
    EDGES,
    ENDS,
    EVERY,
    GO,
    LARGEST,
    LEAST,
    NEIGHBOUR,
    NODE,
    NODES,
    OF_THE_GRAPH,
    SEND,
    SMALLEST,
    WAY,
    Phrasing,
    counting,
    words,
)

_FOR_A_SET = words(
    "what which how large big size many form forms make up has have contain list name for and"
)
_JOINED = ENDS | words(
    """any some exist exists get go goes travel drive walk fly path route way able somehow whether
    if check indirectly connecting connects joining joins leading leads lead belong for"""
)
_CYCLE = r"(?:cycle|loop|circle|circuit|circular route|round trip)s?\b"
_ANY = words(
    """any at least whether if check exist exists contain contains have has anywhere somewhere
    present among"""
)
_ORDERING = words(
    """what which valid correct right feasible good all order ordering sequence take taken run
    done complete completed execute executed perform performed build built install installed
    process processed schedule scheduled list respects respecting satisfies so put for produce
    return must have happen compile compiled deploy deployed read study learn tackle start finish
    carry carried apply applied load loaded everything them how"""
)
_COST = r"(?:cost|weight|distance|length|time|price)"
_STEPS = r"(?:hops|steps|stops|jumps|legs|transfers|degrees of separation)"
_TRAVEL = ENDS | words(
    """what which how get getting go going goes travel travelling traveling take drive walk fly
    reach path route way has have total length cost weight distance long far much along for
    connecting connects joining joins leads leading lies lie"""
)
_SENT = r"(?:sent|shipped|pumped|pushed|moved|delivered|transferred|transported|carried)"
_FLOW = ENDS | words(
    """what value amount total rate get go through across per second minute hour day send pushed
    sent at most pipes roads"""
)
_PAIRING = words(
    """what size number to with between and at most once same time simultaneously their they want
    suitable job task partner slot shift role position room tutor mentor seat bipartite for how
    large big people staff up"""
)
_TOUR = words(
    """what which how from start starting starts begin beginning begins at path route way walk exist
    exists have has contain contains any take go and order so whether if"""
)
_LINKING = words(
    """between and from edge link connection tie linked connected connect friends friend become
    form collaborate cite interact exist future whether if have hidden missing each other with"""
)
_HOW_MANY = r"(?:how many|(?:number|count) of|count the)"
_OF_A_NODE = rf"(?:of {NODE}|does {NODE} have|(?:that )?{NODE} has)"
_BOTH = rf"(?:both )?(?:nodes )?{NODE} and {NODE}"
_APART = r"(?:connected|separate|disconnected|disjoint)"
_CHEAPEST = (
    rf"(?:cheapest|lightest|shortest|least expensive|{LEAST}(?: total)?(?: cost| weight| length)?)"
)
_COLOUR = r"colou?r"
_NEIGHBOURS = r"(?:(?:adjacent|neighbou?ring|connected|linked) [a-z]+s|neighbou?rs)"
_PROPERLY = (
    rf"(?: (?:so|such)(?: that)? (?:no(?: two)? {_NEIGHBOURS} (?:share|have|get) (?:a|the same) "
    rf"{_COLOUR}|{_NEIGHBOURS} (?:differ|(?:have|get) different {_COLOUR}s)))?"
)
_FEWEST = rf"(?:the )?(?:{LEAST}(?: possible)?(?: number of)?|as few) {_COLOUR}s(?: as possible)?"
_BEST = (
    rf"(?:shortest|cheapest|quickest|fastest|best|optimal|{LEAST}(?: total)? (?:cost|weight))"
    r"(?: possible)?"
)
_VISITS = (
    r"(?:that |which |to )?(?:visit(?:s|ing)?|cover(?:s|ing)?|(?:go(?:es)? |pass(?:es"
    r"|ing)? )?through"
    rf"|of) {EVERY}"
)
_ONCE = r"(?: exactly| just| only)? once"
_RETURNS = (
    r"(?:and |before )(?:then )?(?:return(?:s|ing)?|(?:com(?:es?|ing)|go(?:es|ing)?) back)"
    r"(?: home| to(?: the| its)? (?:start(?:ing)?|origin|first|beginning)(?: city| node"
    r"| point| town)?)?"
)

PHRASINGS: dict[str, tuple[Phrasing, ...]] = {
    "connectivity": (
        Phrasing(
            r"(?:connected|linked|joined) (?P<keep>.*)by (?:an?|any|some) (?:path|route)"
            r"|\b(?:(?:roads )?connect(?:ed|ion)?|reach(?:able|ed)|accessible|path|route|way|lead"
            rf"|{GO})\b"
            r"(?:(?: to| with| from)? (?:each other|one another))?"
            r"|(?:in|to) the same (?:connected )?component",
            (2,),
            _JOINED,
            yes_or_no=True,
            rank=4,
        ),
    ),
    "cycle": (
        Phrasing(
            r"(?:circular|cyclic) (?:dependenc(?:y|ies)|(?:reference|import)s?)"
            rf"|\b(?:dependency|directed) {_CYCLE}"
            rf"|{_CYCLE} (?:in|among)(?: the| these| my)? dependencies"
            rf"|dependencies (?:have|contain|form)(?: an?| any)? {_CYCLE}",
            (0,),
            _ANY,
            yes_or_no=True,
            any_plural=True,
            directed=True,
            rank=5,
        ),
        Phrasing(
            # "Do the nodes have loops?" asks about edges from a node to itself.
            r"(?:there(?: exist)?|contains?|includes?|forms?|has|(?<!nodes )have|any|check for"
            r"|detect"
            rf"|{GO}(?: a?round)? in)(?: an?| any| at least one)? {_CYCLE}"
            r"|\bcyclic\b|a cycle exists?",
            (0,),
            _ANY | words("road roads edges links pipes streets connections"),
            yes_or_no=True,
            rank=5,
        ),
    ),
    "topological_sort": (
        Phrasing(
            r"topo(?:logical(?:ly)?)? ?(?:sort(?:ed|ing)?|order(?:ing)?)"
            r"|(?:sort|order|list) (?P<keep>.*)(?:topologically|by dependenc(?:y|ies)"
            r"|so(?: that)? (?:every |each |all )?(?:dependenc|prerequisite)\w+ comes? first)"
            r"|(?:what|which) (?:order(?:ing)?|sequence)\b(?! is| are| was)|order in which"
            r"|(?:valid|build|install|dependency|execution|correct|right) "
            r"(?:order(?:ing)?|sequence|schedule)\b|how (?:should|can|do) (?:i|we) (?:order"
            r"|schedule)"
            r"|\border(?:ing)?\b(?=.* (?:dependenc|prerequisite))",
            (0,),
            _ORDERING | words("by"),
            any_plural=True,
            rank=7,
        ),
    ),
    "shortest_path": (
        Phrasing(
            rf"{LEAST}(?: possible| number of)? (?:{_STEPS}|{EDGES})|how many {_STEPS}|hop distance"
            # "How many roads from A to B?" may as well count the direct ones.
            rf"|how many {EDGES}(?=.* (?:needed|required|need|apart|away|separate|it take)\b)"
            rf"|(?:shortest {WAY} (?P<keep>.*))?(?:in|by)(?: number of)? (?:{_STEPS}|{EDGES})",
            (2,),
            _TRAVEL | words("needed required uses using apart away takes separate"),
            hops=True,
            needs_nodes=True,
            rank=1,
        ),
        Phrasing(
            r"(?:shortest|cheapest|quickest|fastest|lightest|best|optimal|least (?:expensive"
            r"|costly)"
            rf"|most (?:efficient|economical)|{LEAST}(?: total)? {_COST})"
            rf"(?: possible| weighted| driving| walking)? {WAY}"
            rf"|(?:shortest|{LEAST})(?: total| travel| driving)? {_COST}|how far(?: apart| away)?"
            r"|(?<=what is the )distance|^distance|how (?:(?:do|can|should) (?:i|we|you)|to) get"
            r"|(?:cheapest|quickest|fastest|shortest|most cheaply|costs?(?: the)? least)$"
            r"|as (?:cheaply|quickly|fast) as possible|how much (?:does|will|would) it cost"
            r"|how long (?:does|will|would) it take|how (?:quickly|fast|cheaply) can"
            r"|how many (?:km|kilomet(?:re|er)s|miles|minutes|hours)(?! can)|\bdirections\b"
            rf"|which {WAY} should|^(?:find|give|show|plan)(?: me)? a {WAY}",
            (2,),
            _TRAVEL | words("cheapest quickest fastest shortest cheaply quickly roads plan"),
            needs_nodes=True,
            rank=1,
        ),
    ),
    "max_flow": (
        Phrasing(
            r"max(?:imum|imal)? ?(?:possible |total |rate of )?(?:flow|throughput)"
            r"|(?:largest|greatest) flow"
            r"|(?:how (?:much|many)|maximum amount(?: of)?|the most)"
            r"(?: (?!time|money|path|route|way|road|edge|link|node|hop|step|stop)\w+)?(?: per \w+)?"
            r"(?: that)?(?: i| we)? (?:can|could) "
            rf"(?:{GO}|be {_SENT}|(?:i |we |the network )?{SEND})\b",
            (2,),
            _FLOW,
            needs_nodes=True,
            rank=2,
        ),
    ),
    "matching": (
        Phrasing(
            r"(?:max(?:imum)?|largest|biggest)(?: possible| cardinality| size| bipartite)* matching"
            r"|(?:how many|(?:maximum|largest) number of) (?P<keep>[a-z]+s |people |staff )"
            r"(?:that |who )?can(?: i| we)? (?:(?:be )?(?:match|assign|pair|fill|staff"
            r"|cover)(?:ed)?\b"
            r"|(?:get|be given)(?= an? ))"
            r"|(?:how many|(?:maximum|largest) number of) pairs(?: that)?(?: i| we)? can(?: i"
            r"| we)? "
            r"(?:be )?(?:form(?:ed)?|ma[dk]e)"
            r"|^(?:match|assign|pair)(?: up)? as many (?=.* as possible)",
            (0,),
            _PAIRING | words("as"),
            any_plural=True,
            rank=8,
        ),
    ),
    "hamilton_path": (
        Phrasing(
            r"hamilton(?:ian)? path"
            r"|(?:(?:visit|cover)(?:s|ing)?|(?:go(?:es)? |pass(?:es|ing)? )?through)"
            rf" {EVERY} (?:(?:exactly |just |only )?once"
            r"|without (?:repeat(?:s|ing(?: any| one)?)|visiting (?:any|one) twice))",
            (0, 1),
            _TOUR,
            yes_or_no=None,
            rank=6,
        ),
    ),
    "link_prediction": (
        Phrasing(
            r"\b(?:likely|predict|probable|hidden|missing)\b|^(?:will|should)\b",
            (2,),
            _LINKING,
            yes_or_no=None,
            rank=3,
        ),
    ),
    "node_classification": (
        Phrasing(
            r"\b(?:class|category|label|classify)\b",
            (1,),
            words("what which belong belongs have has predict likely most for"),
            rank=9,
        ),
    ),
    "edge_existence": (
        Phrasing(
            rf"\b(?:an?|any|the) (?:(?:direct(?:ed)? )?(?:edge|link|road|arc|arrow)"
            rf"|direct (?:connection|flight|line|route))\b|\b{ADJACENT}\b|(?<=@ ){NEIGHBOUR}s$"
            rf"|(?<=@ )an? {NEIGHBOUR} of|(?:connected|linked|joined) (?P<keep>.*)(?:by an? {EDGE}"
            r"|directly)",
            (2,),
            words(
                """between and from with whether if check exist exists have has share contain
                contains connect connects connecting join joins joining lead leads leading going
                each other"""
            ),
            yes_or_no=True,
        ),
    ),
    "node_degree": (
        Phrasing(
            rf"(?:(?<!\bin )(?<!\bout )\bdegree (?:of|for) {NODE}|@ s degree"
            rf"|what degree does {NODE} have"
            rf"|{_HOW_MANY} {EDGE}s {_OF_A_NODE}){OF_THE_GRAPH}",
            (1,),
            words("what total"),
        ),
        Phrasing(
            rf"{_HOW_MANY} (?:{NEIGHBOUR}s {_OF_A_NODE}"
            rf"|{NODES}(?: that)?(?: are)? {ADJACENT} (?:to|with) {NODE}){OF_THE_GRAPH}",
            (1,),
            words("what total"),
            counts_nodes=True,
        ),
        Phrasing(
            rf"{_HOW_MANY} {EDGE}s(?: that)?(?: are)? (?:(?:incident|connected|attached) "
            rf"(?:to|on|with)|touch(?:ing)?|meet(?:ing)? at|at) {NODE}{OF_THE_GRAPH}",
            (1,),
            words("what total"),
            either_way=True,
        ),
        Phrasing(
            rf"{_HOW_MANY} successors (?:(?:of|from) {NODE}|does {NODE} have){OF_THE_GRAPH}",
            (1,),
            words("what total"),
            directed=True,
            counts_nodes=True,
        ),
        Phrasing(
            rf"(?:out ?degree of {NODE}|@ s out ?degree"
            rf"|{_HOW_MANY} outgoing {EDGE}s (?:(?:of|from) {NODE}|does {NODE} have)"
            rf"|{_HOW_MANY} {EDGE}s (?:leav(?:e|ing)|(?:go|lead)(?:ing)? out of) {NODE})"
            rf"{OF_THE_GRAPH}",
            (1,),
            words("what total"),
            directed=True,
        ),
    ),
    "node_count": (counting("node|vertex|vertices"),),
    "edge_count": (counting(EDGE),),
    "neighbors": (
        Phrasing(
            rf"(?:(?<!\bin )(?<!\bout )\b{NEIGHBOUR}s of {NODE}|@ s {NEIGHBOUR}s"
            rf"|(?:what|which) {NEIGHBOUR}s does {NODE} have"
            rf"|(?:{NODES}(?: that| which)?(?: are)?|^(?:who|what) is) {ADJACENT} (?:to"
            rf"|with) {NODE}"
            rf"|{NODES} (?:neighbou?r|(?:that )?(?:share|have) an edge with) {NODE}"
            rf"|(?:who|(?:what|which) {NODES}) is {NODE} (?:{ADJACENT} to"
            rf"|friends with)){OF_THE_GRAPH}",
            (1,),
            words("what which who list name all"),
        ),
        Phrasing(
            rf"(?:(?:successors|out ?neighbou?rs) of {NODE}|@ s successors"
            rf"|(?:what|which) {NODES} does {NODE} (?:point|have (?:an edge"
            rf"|edges)) to){OF_THE_GRAPH}",
            (1,),
            words("what which who list name all"),
            directed=True,
        ),
    ),
    "common_neighbors": (
        Phrasing(
            rf"(?:(?:common|mutual|shared) {NEIGHBOUR}s (?:(?:of|between|for) {_BOTH}"
            rf"|do {_BOTH} (?:have|share))"
            rf"|@ and @ s (?:common|mutual|shared) {NEIGHBOUR}s"
            rf"|{NEIGHBOUR}s (?:do |that )?{_BOTH} (?:share|have in common)"
            rf"|{NEIGHBOUR}s shared by {_BOTH}"
            rf"|(?:{NODES}(?: that)?(?: are)?|^who is|^who are the) (?:{ADJACENT} to"
            rf"|{NEIGHBOUR}s (?:of|with))"
            rf" (?=both ){_BOTH}){OF_THE_GRAPH}",
            (2,),
            words("what which who list name all"),
        ),
    ),
    "components": (
        counting(rf"(?:{_APART} )*component|(?:{_APART} )+(?:part|piece|group|subgraph|island)"),
    ),
    "triangles": (counting("triangle"),),
    "diameter": (
        Phrasing(
            r"(?:diameter|(?:length of the longest|how long is the longest) shortest path"
            rf"|longest shortest path length|(?:max(?:imum)?|largest|greatest) (?:eccentricity"
            rf"|number of (?:hops|steps) between any (?:two|pair of) {NODES}))"
            rf"{OF_THE_GRAPH.removesuffix('$')}(?: in (?:hops|edges|steps))?$",
            (0,),
            words("what how large big"),
        ),
    ),
    "spanning_tree": (
        Phrasing(
            rf"{_CHEAPEST} spanning tree\b|\bmst\b"
            rf"|{_CHEAPEST} (?:way|network|(?:set of )?{EDGE}s|cost) (?:that |which |to |of )?"
            rf"(?:connect|link|join)(?:s|ing)?(?: up)? (?:{EVERY}|everything)(?: together)?",
            (0,),
            words(
                """what which how much total weight cost length edges roads links form make up and
                list build for has have weigh"""
            ),
        ),
    ),
    "coloring": (
        Phrasing(
            r"chromatic number|(?:optimal|min(?:imum|imal)?)(?: proper| graph| vertex"
            rf"| node)* {_COLOUR}ing"
            rf"|(?:how many {_COLOUR}s(?=.* (?:need|needed|required|necessary|take)\b)|{_FEWEST})"
            rf"(?P<keep>.*?){_PROPERLY}(?: properly)?$"
            rf"|^{_COLOUR} (?:the |this |all |every |each )*(?:graph|network|map|{NODES}"
            rf"|node){_PROPERLY}"
            rf" (?:with|using) {_FEWEST}",
            (0,),
            words(
                """what how needed required necessary take colour color coloured colored colouring
                coloring properly proper with using for all"""
            ),
        ),
    ),
    "tsp": (
        Phrasing(
            rf"(?:{_BEST} )?(?:travell?ing sales(?:man|person)|\btsp\b)"
            rf"|{_BEST} hamilton(?:ian)? (?:cycle|circuit|tour)"
            rf"|{_BEST} (?P<keep>(?:tour|round trip|loop|circuit|cycle) (?:.*? )?){_VISITS}"
            rf"(?:{_ONCE})?(?: {_RETURNS})?"
            rf"|{_BEST} {WAY} (?:(?:from|starting (?:at|from"
            rf"|in)) {NODE} )?{_VISITS}{_ONCE} {_RETURNS}",
            (0, 1),
            words(
                """what which how long solve solution problem tour round trip loop circuit cycle
                route for from start starting starts begin beginning at and total length cost
                weight distance"""
            ),
        ),
    ),
    "max_clique": (
        Phrasing(
            rf"{LARGEST} (?:clique|(?:complete|fully connected) subgraph)\b|clique number"
            rf"|{LARGEST} (?:group|set) of (?:{NODES}|people|friends) (?:who|that"
            r"|which) (?:all know"
            rf"|(?:are all|all are) (?:{ADJACENT} to|friends with)) (?:each other|one another)",
            (0,),
            _FOR_A_SET,
        ),
    ),
    "independent_set": (
        Phrasing(
            rf"{LARGEST} (?:independent|stable) (?:vertex )?set\b|independence number"
            rf"|{LARGEST} (?:group|set) of (?:{NODES}|people) (?:with no {EDGE}s? (?:between"
            r"|among) them"
            r"|(?:(?:such|so) that |where |in which )?no two(?: of (?:which|whom|them))? "
            rf"(?:are {ADJACENT}|share an edge|know each other))",
            (0,),
            _FOR_A_SET,
        ),
    ),
    "vertex_cover": (
        Phrasing(
            rf"{SMALLEST} (?:vertex|node) cover\b|vertex cover number"
            rf"|(?:fewest|{SMALLEST} (?:number|set) of) {NODES}(?: needed| required)? (?:that "
            r"|which |to )?"
            rf"(?:cover|touch)(?:e?s|ing)? (?:every|each|all(?: the)?) {EDGE}s?\b",
            (0,),
            _FOR_A_SET,
        ),
    ),
}
