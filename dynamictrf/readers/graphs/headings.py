"""What the words in a header mean."""

import re
from collections.abc import Sequence
from itertools import permutations

from dynamictrf.errors import UserError
from dynamictrf.readers.text import quoted, some

# Earlier pairs win, so From/To is chosen over the Start/End times beside it.
_ENDS = (
    ("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("src", "tgt"),
    ("source", "destination"), ("source", "dest"), ("origin", "destination"), ("origin", "dest"),
    ("von", "nach"), ("quelle", "ziel"), ("start", "ziel"), ("de", "à"), ("de", "vers"),
    ("origine", "destination"), ("origen", "destino"), ("origem", "destino"), ("van", "naar"),
    ("subject", "object"), ("subj", "obj"), ("tail", "head"),
    ("parent", "child"), ("before", "after"), ("predecessor", "successor"),
    ("sender", "receiver"), ("sender", "recipient"), ("citing", "cited"), ("source", "sink"),
    ("follower", "followee"), ("host", "task"), ("worker", "task"), ("worker", "job"),
    ("applicant", "job"), ("start", "end"), ("u", "v"), ("i", "j"),
    ("upstream", "downstream"), ("producer", "consumer"), ("publisher", "subscriber"),
    ("cause", "effect"), ("input", "output"), ("departure", "arrival"), ("previous", "next"),
    ("prev", "next"), ("ancestor", "descendant"), ("da", "a"), ("desde", "hasta"),
    ("absender", "empfänger"), ("source", "cible"),
)  # fmt: skip
# These pairs are two kinds of node, or mere letters. Every other pair gives an edge a direction,
# but for source and target, which networkx, Gephi and GraphRAG write for any graph.
_NO_DIRECTION = frozenset({"host", "worker", "applicant", "u", "i"})
_PLACES = frozenset(
    {"from", "source", "origin", "start", "von", "quelle", "de", "da", "desde", "van"}
    | {"origine", "origen", "origem"}
)
_VERB = re.compile(
    r"(call|follow|cite|own|manage|use|like|eat|feed|block|contain|extend|inherit|trigger)s"
    r"|(?!(friends?|married|connected|adjacent|related|next) )\w+ (by|to|of|from)"
)
_AN_END = re.compile(r"to|target|tgt|dst|dest(ination)?|sink|o|obj(ect)?|t|tail|head")
# Words for the part that a node plays towards another. Beside one, edges run from left to right.
_ROLE = re.compile(
    r"from|to|source|target|src|dst|dest(ination)?|origin|parent|child|manager|boss|supervisor"
    r"|superior|subordinate|reports?|mentor|advis[eo]r|owner|father|mother|son|daughter|teacher"
    r"|buyer|seller|supplier|vendor|lender|borrower|creditor|debtor|donor|payer|payee|winner"
    r"|loser|predator|prey|client|server|caller|callee|sender|receiver|recipient|follower"
    r"|following|leader|referrer|upstream|downstream|dependent|subsidiary|acquirer|regulator"
    r"|(super|sub)(class|type)|base|derived|hyp(er|o)nym|broader|narrower|next|previous"
    r"|successor"
    rf"|{_VERB.pattern}"
)
# One verb in two forms: caller and callee, importer and imported, citing and cited.
_DOER, _DONE_TO = re.compile(r"(\w{3,})(?:er|or|ing)"), re.compile(r"(\w{3,})(?:ee|ed)")
# Common nouns that head a column of nodes, and are hardly a node's own name.
_KIND_OF_NODE = re.compile(
    r"person|people|user|friend|member|employee|colleague|contact|neighbou?r|partner|spouse"
    r"|married to"
    r"|sibling|(co ?)?author|student|customer|account|company|department|team|service|system"
    r"|component|module|package|file|function|page|paper|product|item|actor|movie|film|course"
    r"|country|place|location|airport|device|gene|protein|word|term|node|vertex|entity|city"
)
# Nouns that head a column of nodes too, but are often a node's own name.
_KIND_OR_NAME = re.compile(
    r"app(lication)?|db|database|host|gateway|router|switch|cluster|queue|topic|table|view|schema"
    r"|repo(sitory)?|project|library|class|process|domain|site|group|role|tag|category|type|key"
    r"|value|id|label|first|second|left|right|town|station|stop|region|state|room|drug|disease"
    r"|artist|song|album|book|player|club|school|skill|org(ani[sz]ation)?|col(umn)?|field"
)
# Ends only beside a relation, where a head is the start and not an arrow's tip.
_TRIPLE_ENDS = (
    ("subject", "object"), ("subj", "obj"), ("sub", "obj"), ("head", "tail"),
    ("s", "o"), ("h", "t"),
)  # fmt: skip
_PREDICATE = re.compile(
    r"(edge )?(relation(ship)?|rel|predicate|pred|property|prop|interaction|verb|metaedge)"
    r"( type| uri| iri)?|p|r"
)
_LABELS = ("label", "type", "kind", "role", "name", "title", "text", "xlabel", "key")
_NO_LABELS = re.compile(
    r"file|path|notes?|comments?|remarks?|description|direction|directed|way|oneway|twoway|bidirectional"
    r"|colou?r|style|arrows?|classes|selected|url|geometry|timeset|hidden|dashes"
)
_NO_AMOUNT = re.compile(
    r"year|yr|jahr|année|año|date|datum|datetime|(time)?stamp|ts|epoch|unix(time)?|since|until"
    r"|(in)?valid|created|updated|modified|[gsu]?u?id|code|zip|postcode|version|port|phone|lat(itude)?"
    r"|lon(gitude)?|lng|pmid|isbn"
)
_NUMBERED = frozenset({"line", "route", "bus", "flight", "season", "episode", "month", "week"})
_NEEDS = re.compile(
    r"depends?( on| upon)?|dependson|(has )?dependenc(y|ies)|deps|(has )?prereq(uisite)?s?"
    r"|requires|needs|imports|blocked by"
)
# Headings of a column that lists what must come before the row's task.
_EARLIER = re.compile(
    r"depends( on)?|dependenc(y|ies)|deps|prereq(uisite)?s?|requires|needs|predecessors?"
    r"|blocked by|(comes |runs )?after"
)
# What an edge says where its start comes first, as a label or as `role_label` words it.
_LEADS_TO = re.compile(
    r"has (after|later|next|successor|child|downstream|blocked|output|effect|consumer|descendant)"
    r"|(\w+ )?before|precedes|next|then"
    r"|followed by|leads to|(block|trigger|feed|enable|unlock)s|(is )?prereq\w* (of|for)"
)
_WEIGHTS = re.compile(
    r"weights?|w|dist(ance)?|costs?|cap(acity)?|len(gth)?|value|price|fare|toll|time|duration|km"
    r"|miles|minutes|hours|latency|bandwidth|gewicht|entfernung|distanz|kosten|poids|peso"
)
_DISTANCE = re.compile(r"dist(an[cz]e?)?|len(gth)?|k?m|mi(les)?|met(er|re)s|entfernung")
_DESCRIPTION = re.compile(
    r"((edge|node|entity|relation(ship)?) )?(descriptions?|desc|summary|fact|sentence|definition)"
    r"|observations|evidence|explanation|rationale|excerpt|beschreibung"
)
_TIMEKEEPING = re.compile(r"created|updated|modified|expired|inserted|ingested")
_TIME = re.compile(
    r"years?|yr|jahr|année|año|date|datum|datetime|time|(time)?stamp|ts|since|until|till|when"
    r"|(in)?valid|start(ed)?|end(ed)?|begin|from|to|at|on|published|joined|left|founded|released"
)
_INDEX = re.compile(r"|unnamed \d+|index|level \d+|(networkx )?key|no|nr|row|(edge |row |s?u)?id")
_TASKS = frozenset({"task", "course", "activity", "job", "step", "module", "package"})
_FILLER = frozenset({"node", "id", "name", "vertex", "city", "station", "label", "entity"})


def words(text: str) -> list[str]:
    """Split a heading into words: `FromNodeId` and `from_node_id` both give from, node, id."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def is_weight(heading: str) -> bool:
    """Tell whether a heading has a word such as weight, cost or distance."""
    return any(map(_WEIGHTS.fullmatch, words(heading)))


def is_distance(heading: str) -> bool:
    """Tell whether a heading has a word such as distance, length or km."""
    return any(map(_DISTANCE.fullmatch, words(heading)))


def is_route_cost(heading: str) -> bool:
    """Tell whether a heading names what a trip along an edge takes, as a capacity does not."""
    return is_weight(heading) and {"cap", "capacity", "bandwidth"}.isdisjoint(words(heading))


def is_index(heading: str) -> bool:
    """Tell whether a heading names a column that only numbers the rows."""
    return _INDEX.fullmatch(" ".join(words(heading))) is not None


def is_description(heading: str) -> bool:
    """Tell whether a heading names prose about a node or an edge."""
    return _DESCRIPTION.fullmatch(" ".join(words(heading))) is not None


def is_time(heading: str) -> bool:
    """Tell whether a heading has a word such as year, since or until."""
    return is_timekeeping(heading) or any(map(_TIME.fullmatch, words(heading)))


def is_timekeeping(heading: str) -> bool:
    """Tell whether a heading, such as `created_at`, is about the record and not the fact."""
    return any(map(_TIMEKEEPING.fullmatch, words(heading)))


def is_common_heading(cell: str) -> bool:
    """Tell whether a cell is a noun such as `user` or `manager`, which heads a column of nodes."""
    gist = " ".join(word for word in words(cell) if word not in ("id", "name"))
    return bool(_KIND_OF_NODE.fullmatch(gist) or _ROLE.fullmatch(gist) or names_a_task(gist))


def may_head_a_column(name: str) -> bool:
    """Tell whether a node's name, such as `app` or `hosts`, could as well be a heading."""
    nouns = {name.casefold(), name.casefold().removesuffix("s")} if name.isalpha() else ()
    return any(_KIND_OR_NAME.fullmatch(noun) or is_common_heading(noun) for noun in nouns)


def are_roles(start: str, end: str) -> bool:
    """Tell whether two headings name the roles of a one-way edge's ends, in either order."""
    one, other = _own_words(start, end)
    for first, second in (*_ENDS, *_TRIPLE_ENDS):
        if {one, other} == {first, second}:
            return first not in _NO_DIRECTION and second != "target"
    if not one or not other:  # "employee" beside "employee's manager"
        return bool(_ROLE.fullmatch(one or other))
    named = [one, other, *({*one.split(), *other.split()} - {"to", "next"})]
    return any(map(_ROLE.fullmatch, named)) or _one_verb(one, other) or _one_verb(other, one)


def are_places(start: str, end: str) -> bool:
    """Tell whether two headings only say where an edge starts and ends, as From and To do."""
    return not _PLACES.isdisjoint(_own_words(start, end))


def role_label(start: str, end: str) -> str | None:
    """Return what an edge says under two roles: "has manager" for `employee,manager`.

    Headings such as From and To say no more than the arrow does.
    """
    one, other = _own_words(start, end)
    if are_places(start, end) or any(map(_AN_END.fullmatch, [other, *one.split()])):
        return None
    if _VERB.fullmatch(other):
        return other
    if not other or _KIND_OF_NODE.fullmatch(other):
        return None if _VERB.fullmatch(one) else f"is {one} of"
    return f"has {other}"


def says_comes_first(label: str) -> bool:
    """Tell whether an edge's label, such as `precedes`, puts its start before its end."""
    return _LEADS_TO.fullmatch(" ".join(words(label))) is not None


def is_passive(heading: str) -> bool:
    """Tell whether a heading is such as `called by`, whose node may be where the edge starts."""
    return len(said := words(heading)) > 1 and said[-1] in ("by", "from") and said[0][-2:] == "ed"


def _own_words(one: str, other: str) -> tuple[str, str]:
    """Drop the words that two headings share, as "airport" in "origin airport"."""
    idle = _FILLER | (set(words(one)) & set(words(other)))
    first, second = (" ".join(w for w in words(text) if w not in idle) for text in (one, other))
    return first, second


def _one_verb(doer: str, done_to: str) -> bool:
    active, passive = _DOER.fullmatch(doer), _DONE_TO.fullmatch(done_to)
    return bool(active and passive and active[1] == passive[1])


def lists_dependencies(heading: str) -> bool:
    """Tell whether a column, by its heading, lists what must come before a task."""
    return _EARLIER.fullmatch(_gist(heading)) is not None


def says_depends_on(text: str) -> bool:
    """Tell whether a heading or an edge's label means "depends on". "Predecessor" does not."""
    return _NEEDS.fullmatch(_gist(text)) is not None


def _gist(heading: str) -> str:
    idle = _FILLER | _TASKS | {"tasks", "courses", "ids", "immediate", "direct", "s"}
    return " ".join(word for word in words(heading) if word not in idle)


def is_no_amount(heading: str) -> bool:
    """Tell whether a heading names a code or a date: `route_id`, but not `cost per year`."""
    parts = words(heading)
    if "per" in parts or any(is_weight(word) and word != "time" for word in parts):
        return False
    numbered = len(parts) > 1 and parts[-1] in ("number", "no", "nr")
    return numbered or " ".join(parts) in _NUMBERED or any(map(_NO_AMOUNT.fullmatch, parts))


def is_predicate(heading: str) -> bool:
    """Tell whether a heading is such as relation or predicate."""
    return _PREDICATE.fullmatch(_plain(heading)) is not None


def label_rank(heading: str) -> int | None:
    """Rank how surely a heading names the edges' labels, from 0. Return None if it does not."""
    if is_predicate(heading):
        return int("id" in words(heading))
    last = [word for word in words(heading) if word not in ("edge", "link")]
    return 2 + _LABELS.index(last[0]) if len(last) == 1 and last[0] in _LABELS else None


def may_be_labels(heading: str) -> bool:
    """Tell whether a column of text may hold the edges' labels, by its heading."""
    unfit = is_index(heading) or is_weight(heading) or is_no_amount(heading)
    return not unfit and not any(map(_NO_LABELS.fullmatch, words(heading)))


def _plain(heading: str) -> str:
    return " ".join(word for word in words(heading) if word not in _FILLER)


def triple_ends(header: Sequence[str]) -> tuple[int, int] | None:
    """Find the ends in a header such as subject, predicate, object. Names are preferred to ids."""
    order = sorted(range(len(header[:100])), key=lambda n: "id" not in words(header[n]))
    column = {_plain(header[n]): n for n in order}
    for first, second in _TRIPLE_ENDS:
        if first in column and second in column:
            u, v = column[first], column[second]
            others = [heading for n, heading in enumerate(header[:100]) if n not in (u, v)]
            if first == "subject" or any(label_rank(heading) is not None for heading in others):
                return u, v
    return None


def names_a_task(heading: str) -> bool:
    """Tell whether a heading has a word such as task, step or name."""
    return not (_TASKS | {"name", "title", "successor"}).isdisjoint(words(heading))


def named_ends(header: Sequence[str]) -> tuple[int, int] | None:
    """Find the columns that the header calls an edge's start and end."""
    split = [words(heading) for heading in header[:100]]
    plain = list(map(_plain, header[:100]))
    if {"from", "to"} <= set(plain) and (ends := triple_ends(header)):
        return ends  # Beside a subject and an object, these two are dates.
    for first, second in _ENDS:
        if first in plain and second in plain:
            u, v = plain.index(first), plain.index(second)
            if first == "tail" and not any(map(is_weight, header[:100])):
                u, v = sorted((u, v))  # An arc starts at its tail, but a triple at its head.
            return (first in ("tail", "subject") and triple_ends(header)) or (u, v)
    if ends := triple_ends(header):
        return ends
    for first, second in _ENDS[:8]:
        for u, parts in enumerate(split):
            twin = [second if word == first else word for word in parts]
            if first in parts and twin in split:  # "origin airport", "destination airport"
                return u, split.index(twin)
    for u, v in permutations(range(len(plain[:8])), 2):
        if _one_verb(*_own_words(header[u], header[v])):
            return u, v
    others = [n for n, heading in enumerate(header[:100]) if not is_index(heading)]
    for u in others[1:]:
        if lists_dependencies(header[u]):
            return u, others[0]
    if len(others) > 1 and all(
        fits(header[others[0]]) for fits in (lists_dependencies, says_depends_on)
    ):
        return others[0], others[1]
    if len(others) == 3 and len(plain[others[1]]) > 1 and is_predicate(header[others[1]]):
        return others[0], others[2]
    return None


def twin_ends(header: Sequence[str]) -> tuple[int, int] | None:
    """Find columns such as `node1, node2` or `City A, City B`, which could as well be two nodes."""
    split = [words(heading) for heading in header[:100]]
    for u, parts in enumerate(split):
        second = {"0": "1", "1": "2", "a": "b"}.get(parts[-1]) if len(parts) > 1 else None
        if second and (twin := [*parts[:-1], second]) in split:
            return u, split.index(twin)
    return None


def name_column(header: Sequence[str], ids: int) -> int | None:
    """Find the column that names the ids of another: `source_name` beside `source_id`."""
    parts = words(header[ids])
    for word in ("name", "label", "title") if parts[-1:] in (["id"], ["uuid"]) else ():
        for column, heading in enumerate(header[:100]):
            if words(heading) == [*parts[:-1], word]:
                return column
    return None


def find_column(header: Sequence[str], wanted: str, origin: str, flag: str) -> int:
    """Return the column that a flag gives by name or by position."""
    wanted = wanted.strip()
    for spelled in (header, [heading.casefold() for heading in header]):
        for name in (wanted, wanted.casefold()):
            if name in spelled:
                return spelled.index(name)
    if wanted in (positions := [str(n + 1) for n in range(len(header))]):
        return positions.index(wanted)
    known = f"Choose from: {some(header, 20)}." if header else "Its edges carry no values."
    raise UserError(f"{origin} has no {quoted(wanted)} for {flag}. {known}")
