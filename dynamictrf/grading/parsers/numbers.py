"""A number: the one that a reply gives as its result, and none of those on the way there."""

import re
from collections.abc import Sequence

from dynamictrf.grading.clauses import BULLET, CONCLUDES, NEGATION
from dynamictrf.grading.context import Context
from dynamictrf.grading.parsers.base import NODE, Parser, any_of
from dynamictrf.grading.statements import is_about_another, is_plain
from dynamictrf.grading.vocabulary import normal
from dynamictrf.graph.names import STOP_WORDS, words
from dynamictrf.graph.search import stems
from dynamictrf.problems.answers import Number, PairCount
from dynamictrf.values import (
    NUMERAL,
    find_dates,
    in_digits,
    parse_amount,
    parse_date,
    parse_numeral,
)

VALUE = rf"(?<![\w.^/])(?>{NUMERAL})(?![\w^%/]|\.\w)"
_LEADING = re.compile(
    r"(?:[\s:=\[(]|(?:exactly|equal to|just|only|still|also|indeed|therefore|thus|then|at most"
    r"|a (?:total|maximum) of|(?:found|calculated|determined) to be|probably|likely)\b,?"
    rf"|(?:approximately|approx|about|roughly|≈) ?(?=\d*+\.\d)){{0,12}}+({VALUE})[\])]?"
)
# What makes the number before it a term, a bound, a part or one of several.
_NOT_THE_RESULT = re.compile(
    r" ?(?:[-+×·/^<>≤≥]|x |times\b|plus\b|minus\b|to\b|and\b|[,;]|\n|(?=\d))[ >]*+(?:- )?"
    r"(?:[\d(]++(?![\d ]*+[a-z])|(?<![-,;\n] )(?<!\n)\d|min|max)|\+|\.\.\.|\(\d++[-+]"
    r"|(?: units?(?: of flow)?)? (?:or (?:more|less|fewer|so|higher|lower)|at least|(?:so|thus) far"
    r"|(?:on|along|for|in|after) (?:this|that|each|the (?:1st|2nd|last)) (?!graph|network))"
    r"| (?:less|more|fewer) than| (?:pi|sqrt|half|thirds?|quarters?|and a|that|possible|way"
    r"|\w*illi?on\w*|thousands|hundreds)\b"
)
_RIVAL = re.compile(rf"\b(?:or|alternatively)\b[a-z ,]{{0,24}}?({VALUE})")
_WORKING = re.compile(r"(?:[\d\s.,+×·/()\[\]:-]|min|max|sum|of|the|units?|times|x)*+")
_LABEL = r"(?<!node )(?<!nodes )(?<!host )(?<!task )(?<!job )(?<!applicant )(?<!step )"
# Words that tie a number to one piece of the graph, or to one stage of the work.
_PIECE = re.compile(
    r"\b(?:path|route|pipe|edge|arcs?|capacit\w++|bottleneck|whose|which|along|via|step|round"
    r"|iteration|current(?:ly)?|initial(?:ly)?|remaining|additional|residual|another|more|each"
    r"|every|1st|2nd|3rd|next|now|bound|limited|(?<!\d )out of|into(?! \d)|leaving|entering"
    r"|at least|than|where|through (?:node )?\d++)\b"
)
_PLURAL = re.compile(r"(?:(?<=edge)|(?<=step)|(?<=path))s\b")
_IS = (
    r"(?: (?:is|are|was|equals|becomes|remains|(?:would|will|must|should) be|comes (?:out )?to)\b"
    r"| ?[=:≈])"
)
_ANY_QUANTITY = r"(?:max(?:imum)?|largest|total|result|solution|output)"
_IT_IS = re.compile(
    r"(?:(?:so|thus|hence|therefore|in total),? )?"
    r"(?:i think(?: it is| it's)?|it is|it's|we get|that makes) "
)
_HAS = r"(?:ha(?:s|ve)|contains?|are|is|exists?|of|into|found|counted|count|forms?|to|with)"
# Words that leave a quantity, or what has it, the one that was asked about.
_NEUTRAL_WORDS = """
    total final exact actual correct overall resulting computed calculated distinct unique different
    separate connected directed undirected direct adjacent out graph network g picture image list
    matrix set node vertex given shown described above so thus hence therefore indeed"""
_NEUTRAL = STOP_WORDS.union(_NEUTRAL_WORDS.split()) - {"in"}  # An in-degree is no degree.
_ASKS_HOW_MANY = re.compile(
    r"(?:how (?:many|few|much)|number of) (?:[a-z-]++ ){0,2}?([a-z-]++)"
    r"(?: (?:are|is) (?:an? )?([a-z-]++)\?|(?:(?<=s)|(?<=people))\b"
    r"| (?:are|is|do|does|did|can|ha[sv]e?|in|of)\b)"
)
_ASKS_WHAT = re.compile(
    r"\bwhat(?: is| was|'s) (?:the |[^?]{1,60}?'s )(?:[a-z-]++ ){0,3}?([a-z-]++)"
    r"(?: (?:of|in|from|between|for|that|on|at|to)\b| ?\?|$)"
)


def number_asked_by(question: str) -> Number:
    """Return the type of a question's number, with the words that the question has for it."""
    if found := _ASKS_HOW_MANY.search(question.lower()):
        return Number(counted=found[2] or found[1], described=question)
    found = _ASKS_WHAT.search(question.lower())
    return Number(found[1] if found else "", described=question)


class NumberParser(Parser):
    def __init__(self, form: Number) -> None:
        quantity, counted = any_of(form.quantity), any_of(form.counted)
        things = counted if form.counted else r"\w++"
        name = rf"{quantity}|(?:number|count) of (?:\w++ ){{0,3}}?{things}|{things} count"
        if not form.quantity and not form.counted:
            name += f"|{_ANY_QUANTITY}"
        self._counts = bool(form.counted)
        self._subject = re.compile(rf"\b(?:{quantity}|{counted})\b")
        # "The flow is", "a total flow of", "triangles:". But not "the maximum degree is".
        self._introduction = re.compile(
            rf"\b(?:(?:{name})\b(?:(?!(?<!that) (?:is|are) )[^=:;]){{0,120}}?{_IS}|^{counted} ?[:=]"
            rf"|{_ANY_QUANTITY}(?: possible| value| amount| number)*+(?: that can (?:be )?\w++)?"
            rf"(?: from [\w ]{{1,40}}?)?{_IS}|(?:{name}) (?:has|is of) (?:an? )?(?:size|value)"
            rf"(?: of)?|(?:ha(?:s|ve)|with|giv(?:es|ing)|yields|get|for|is|in) (?:an? )?(?:\w++ )?"
            rf"(?:{name})(?: value| size)?(?: of)?(?= {VALUE}))"
        )
        self._subject_after = re.compile(
            rf"{_LABEL}({VALUE})(?: units)? is the (?:\w++ )?(?:{name}|{_ANY_QUANTITY})\b"
        )
        self._count = re.compile(
            rf"(?P<has>(?:\b{_HAS}|(?<=s) and) (?:exactly |only |just )?)?{_LABEL}"
            rf"(?<![-+/] )(?<!-)(?<!\d to )(?P<count>{VALUE})"
            rf"(?: (?:out )?of(?: the)?(?: {VALUE})?)?"
            rf" (?:(?!and|or|to|of|has|is)[a-z-]++ ){{0,2}}?{counted}\b"
        )
        self._none = re.compile(
            r"(?:\b(?:has|contains|there (?:are|is)) no|(?:not|n't) (?:have|contain) any|^no)"
            rf" {counted}(?: exists?| at all| in (?:the|this) graph)?\.?$|^none\.?$"
        )
        self._asked = _NEUTRAL.union(words(form.described))
        # The "average" degree, 2 "missing" edges, a "triangle" has, "a complete graph".
        self._qualifier = re.compile(
            rf"\b([a-z]++)(?=[ -](?:(?:number|count) of|(?:of )?{quantity})\b)|\b(average)\b"
            rf"|(?<!\d )\b([a-z]++)(?= (?:with \d++ \w++ )?(?:ha(?:s|ve)|contains?) (?:\d|no |"
            rf"{quantity}))|(?:number of|\d) ([a-z]++)(?= {counted}\b)"
            r"|(?<!is )\b(an? (?!(?:un)?directed|weighted)\w++ graph)\b"
        )
        self._alone = re.compile(rf"(?:a: )?({VALUE})(?: (?:{counted}|units?))?\.?")

    def bare(self, text: str) -> list[float]:
        return values_of([text]) if text.isascii() and text.isdigit() else []

    def rivals(self, answer: float, clauses: Sequence[str]) -> list[float]:
        return self.read(list(filter(self._is_of_the_whole, clauses)), marked=False)

    def _is_of_the_whole(self, clause: str) -> bool:
        """Say whether a clause gives the number asked for. An explanation may count its parts."""
        is_named = self._introduction.search(clause) or self._alone.fullmatch(clause)
        return bool(is_named) or clause.startswith("the graph has")

    def in_clause(self, clause: str, *, marked: bool) -> list[float]:
        clause = in_digits(clause)
        if not marked and self._is_of_another_quantity(clause):
            return []
        if NEGATION.search(clause):
            return [0] if self._counts and self._none.search(clause) else []
        if alone := self._alone.fullmatch(clause):
            return values_of([alone[1]])
        if marked and (numbers := _opening(clause)):
            return numbers
        lines = BULLET.sub("", clause).split("\n")
        numbers = [number for line in lines for number in self._stated(line, marked)]
        label = re.match(rf"[^=:]{{1,80}}?{_IS}", clause) if marked and not numbers else None
        if label and not self._of_a_piece(label[0]) and not re.search(r"\d ?[:=]$", label[0]):
            return _opening(clause[label.end() :])  # In a marked answer, "f = 7" will do.
        return numbers and numbers + values_of(_RIVAL.findall(clause))

    def _is_of_another_quantity(self, clause: str) -> bool:
        """Say whether a word that the question lacks qualifies the quantity, or names its owner."""
        said = ("".join(found) for found in self._qualifier.findall(clause))
        return not all(word in self._asked or self._subject.fullmatch(word) for word in said)

    def _stated(self, clause: str, marked: bool) -> list[float]:
        if opener := _IT_IS.match(clause):
            return _opening(clause[opener.end() :])
        for found in self._introduction.finditer(clause):
            lead = clause[max(0, found.start() - 60) : found.start()]
            if self._of_a_piece(lead + _PLURAL.sub("", found[0])):
                return []
            if numbers := _opening(clause[found.end() : found.end() + 400]):
                return numbers
        if (after := self._subject_after.search(clause)) and not self._of_a_piece(clause):
            return values_of([after[1]])
        sure = marked or bool(CONCLUDES.search(clause)) or bool(re.search("at most|total", clause))
        return self._counted(clause, sure=sure) if self._counts else []

    def _counted(self, clause: str, *, sure: bool) -> list[float]:
        """Read "there are 3 triangles". Without `sure`, "it takes 3 edges" is not enough."""
        head = clause.partition(":")[0]
        head = head if self._count.search(head) else clause
        found = [] if self._of_a_piece(head) else self._count.finditer(head)
        return values_of([m["count"] for m in found if sure or m["has"] or not m.start()])

    def _of_a_piece(self, text: str) -> bool:
        is_tied = bool(_PIECE.search(self._subject.sub("", text)))
        is_of_the_graph = len(self.nodes or ()) == 1 and "graph" in text and "node" not in text
        return is_tied or is_of_the_graph or self.is_about_other_nodes(text)


def values_of(numerals: Sequence[str]) -> list[float]:
    return [number for number in map(parse_numeral, numerals) if number is not None]


def _opening(claim: str) -> list[float]:
    """Return the number that opens a claim, with its rivals. Of "7 + 5 = 12", only the 12."""
    lead = _LEADING.match(claim)
    if lead and not _NOT_THE_RESULT.match(claim, lead.end()):
        rest = claim[lead.end() :]
        again = _LEADING.fullmatch(rest.rstrip(".")) if rest.lstrip().startswith("=") else None
        return values_of([lead[1], *_RIVAL.findall(rest), *([again[1]] if again else [])])
    working, equals, result = claim.partition("\n")[0].rpartition("=")
    return _opening(result) if equals and _WORKING.fullmatch(working.partition("=")[0]) else []


_PAIR = re.compile(
    rf"(?:(?:host|applicant) ?|\()?({NODE})(?: ?(?:->|[-:=,])| (?:gets|takes|to|with|and"
    rf"|is (?:assigned|matched)(?: to| with)?)) ?(?:(?:task|job) ?)?({NODE})\)?"
)
_SIDE = re.compile(r"host|applicant|task|job|\(|->")
_BETWEEN_PAIRS = re.compile(r"(?:[\s,;.\[\]]|and)*+")
_MATCHED = re.compile(
    r"\b(?:match(?:ed|ing|es)?|assign(?:ed|ments?)?|paired|pairs?|served|satisfied|placed|given"
    r"|gives?|giving|gets?|got|finds?|receives?|takes?|obtains?|ends? up|can (?:have|do)|at most"
    r"|have a (?:job|task)|maximum)\b"
)
_UNMATCHED = re.compile(
    r"\b(?:unmatched|unassigned|left|numbered|compete|same|(?<!they )wants?|can go to)\b|^host \d"
)
# "Each get 1 task" and "and 1 is left over" count no matches.
_NO_COUNT = re.compile(
    r"\b(?:each |(?:only |exactly |at most )?1 (?:task|job))"
    r"|,? (?:and|with|leaving) (?=\S++ (?:\w++ ){0,2}(?:left|un)).*"
)
_HOW_MANY_CAN = re.compile(
    rf"(?:^|\b(?:only|most|so|all) )({VALUE})(?: of them)? (?:can|are|get)\b"
)


class MatchingSizeParser(NumberParser):
    """Hosts are counted only where they get a task. A list of pairs stands for its length."""

    def read(self, clauses: Sequence[str], *, marked: bool) -> list[float]:
        listed = _pairs(clauses[-1]) if clauses else []
        numbers = super().read(clauses, marked=marked)
        return listed if marked and listed else numbers or listed

    def _counted(self, clause: str, *, sure: bool) -> list[float]:
        clause = _NO_COUNT.sub("", re.sub(r"\bboth (?=(?:hosts|applicants)(?! \d))", "2 ", clause))
        if not _MATCHED.search(clause) or _UNMATCHED.search(clause):
            return []
        return super()._counted(clause, sure=True) or values_of(_HOW_MANY_CAN.findall(clause))


def _pairs(clause: str) -> list[float]:
    heading, _, text = BULLET.sub("", clause).rpartition(":\n")
    pairs = _PAIR.findall(text)
    # One pair in a sentence may be a first step, and "3-4" a range.
    signs = bool(_SIDE.search(text)) + bool(re.search("[-:(]", text)) + (len(pairs) > 1)
    if not pairs or signs < 2 or not _BETWEEN_PAIRS.fullmatch(_PAIR.sub("", text)):
        return []
    if heading and (not _MATCHED.search(heading) or _UNMATCHED.search(heading)):
        return []
    count = PairCount(len(pairs))
    count.pairs = tuple((int(host), int(task)) for host, task in pairs)
    return [count]


_NOT_EXACT = re.compile(
    r"\b(?:least|than|about|over|under|step|half|thirds?|quarters?|\w+illi?ons"
    r"|or (?:more|less|fewer))\b|\d ?[+×]|\d: "
)
_PRONOUN = re.compile(r"\b(?:the|this|that|each|which|no) one\b|\bone of\b")


class OwnNumberParser(NumberParser):
    """For an own question, where a unit may go with the number and any verb may introduce it."""

    def __init__(self, context: Context) -> None:
        super().__init__(number_asked_by(context.text))
        self._context = context
        self._asked = self._asked.union(words(" ".join(context.nodes)))
        self._asked_about = set(re.findall(VALUE, in_digits(context.text)))

    def bare(self, text: str) -> list[float]:
        amount = parse_amount(text.removesuffix("."))
        return [amount.number] if amount else []

    def prepare(self, text: str) -> str:
        """Hide the digits of dates, and of names such as "Apollo 11". Keep a date's year."""
        text = normal(text)
        names = self._context.vocabulary.mentions(text) if re.search(r"\d", text) else ()
        hidden = {
            (start, end): "it"
            for name, start, end in names
            if re.search(r"\d", name) and not parse_amount(name) and not parse_date(name)
        }
        for start, end in find_dates(text):
            hidden[start, end] = str(parse_date(text[start:end])[0].year or "then")
        for start, end in sorted(hidden, reverse=True):
            text = text[:start] + hidden[start, end] + text[end:]
        text = re.sub(r"\d[\d.,]{0,20}+[kKMB]\b", lambda scaled: in_digits(scaled[0]), text)
        return re.sub(r"[¢-¥₠-₿]|(?<=\d) ?(?:%|°[CF]?)", "", text)

    def read(self, clauses: Sequence[str], *, marked: bool) -> list[float]:
        """Fall back on numbers that the question lacks, unless they are bounds or off its topic."""
        clauses = [clause for clause in clauses if marked or not self._is_about_another(clause)]
        numbers = super().read(clauses, marked=marked)
        if numbers or any(_NOT_EXACT.search(c) or NEGATION.search(c) for c in clauses):
            return numbers
        clauses = [clause for clause in clauses if marked or not self._is_off_topic(clause)]
        said = in_digits(_PRONOUN.sub("", BULLET.sub("", "\n".join(clauses))))
        return values_of([n for n in re.findall(VALUE, said) if n not in self._asked_about])

    def _is_of_the_whole(self, clause: str) -> bool:
        asked = set(stems(words(self._context.text))).difference(stems(STOP_WORDS))
        return asked.issubset(stems(words(clause)))

    def _is_about_another(self, clause: str) -> bool:
        if self._is_of_another_quantity(in_digits(clause)):
            return True
        named = {found.name for found in self._context.vocabulary.mentions(clause)}
        return is_about_another({name for name in named if not parse_amount(name)}, self._context)

    def _is_off_topic(self, clause: str) -> bool:
        """Say whether a clause rambles, or counts something with no word of the question."""
        clause = in_digits(clause)
        if not is_plain(re.sub(r"(?<=[a-z]): .*", "", clause), self._context):
            return True
        context, said = self._context, set(words(clause))
        if not context.relation_stems.isdisjoint(stems(said)):  # The subject alone won't do.
            said = said.difference(*map(words, context.subjects))
        return bool(re.search(r"\d [a-z]", clause)) and not any(map(context.has_word, said))
