"""The little English that grading needs: sentences, and the clauses that a sentence commits to.

All of it works on text that `markup.plain` has cleaned, in time linear in the text.
"""

import re

from dynamictrf.grading.markup import plain

CONCLUDES = re.compile(
    r"(?:^\W*+|[,;] (?:and )?)(?:so(?! far)|thus|hence|therefore|overall|altogether|consequently"
    r"|(?:in )?(?:conclusion|summary)|in total|as a result|this way|(?:this|that|which) means)\b"
)
HEDGE = re.compile(
    r"^(?:were|when|whenever|had|should|provided|in case)\b|, then (?:yes|no)\b|\?"
    r"|\b(?:if|whether|unless|suppos(?:e|ing)|assum(?:e|ing)|otherwise|maybe|perhaps|possibly|might"
    r"|may be|so far|for now|yet|or so|unsure|uncertain|unclear|not (?:sure|certain)|at first"
    r"|depend(?:s|ing) on (?:how|wh)|(?:first|initial|rough) (?:guess|estimate))\b"
)
NEGATION = re.compile(
    r"\b(?:not?|cannot|never|neither|nor|none|nothing|impossible|unable|unknown|undefined|invalid"
    r"|incorrect|wrong|fails?|unreachable|disconnected|undetermined|n/a|indeterminate"
    r"|insufficient|nicht|kein(?:e[mnrs]?)?|pas|não|не)\b|n't|不是|没有|ではな|아니|아닙"
)
ABSTAINS = re.compile(
    r"^\W*+(?:(?:(?:the )?answer|it|that|this)(?: is|:|'s) )?(?:unknown|unclear|undetermined|null"
    r"|indeterminate|unanswerable|n/a|no (?:idea|answer)|not sure|unsure|not (?:known|given|stated"
    r"|specified|shown|available|provided|mentioned|found|in the graph))(?:\W*+$|[,.:;]| [(-])"
    r"|(?:\bcan ?not|can't|unable to|(?:im|not )possible to|no way (?:to|of)|could(?: not|n't))"
    r"(?: be)? (?:tell|say|know|determin|answer|infer|find the answer)|\bi(?: am|'m) not sure"
    r"|\bi (?:do not|don't) know|(?:\bnot?|n't|insufficient)(?: (?:have|enough|any|sufficient"
    r"|provide|contain|give|include)){0,3} (?:information|data)\b|\bis unknown\W*+$"
    r"|(?:graph|context|data) (?:does not|doesn't) (?:say|specify|state|mention)"
    r"|\b(?:is|are)(?: not|n't) (?:specified|stated|mentioned|provided|known|given)\b"
)
CANDIDATE = re.compile(
    r"\b(?:try|trying|consider|check|explore|another|other|alternative(?:ly)?|candidates?|longer"
    r"|heavier|partial|current)\b"
)
BULLET = re.compile(r"^(?:(?:step )?\d{1,6}[.)]|step \d{1,6}:?|[-+•]) (?=\S)", re.MULTILINE)
INFERENCE = re.compile(r"(?:[,;]| ?-) (?:and )?(?=(?:so(?! far)|thus|hence|therefore)\b)")

_ASIDE = re.compile(r" ?\((?! ?(?:or|maybe|perhaps|possibly)\b)(?=[^()a-z+=ǂ]*+[a-z+=ǂ])[^()]*+\)")
_ALL_BUT = re.compile(r"\b(?:any|every|all)\w*+(?: \w++)? but\b")
_TURN = re.compile(r"[,;]? \b(?:but|however|(?:al)?though)\b,? ")
_ONLY_ADDS = re.compile(r"\b(?:others?|also|many|several|multiple|unique|the only)\b")
_DISOWNED = re.compile(
    r"\b(?:which|that|this|it) (?:is (?:wrong|invalid|incorrect|impossible)|fails"
    r"|(?:is|does)(?: not|n't) (?:valid|right|correct|possible|work|exist|the|an?)\b)"
)
_EXCLUDES = (
    r"(?:rather|other|else) than|instead of|a(?:part|side) from|except|excluding|besides|unlike"
)
_BREAK = re.compile(
    rf",? (?=(?:because|since|while|whereas|with no|without|{_EXCLUDES})\b)"
    r"|[,;] (?=(?:the (?!ǂ)|there|we|it|this|that|they|which|who|as(?! well)|not?|i"
    r"|meaning|giving|only|at most|nothing|none|yes|where)\b)"
    r"|[,;]? and (?=(?:there|it|this|that|no|not|none|nothing|we|i|is|was|his|her|its)\b)"
)
_EXCLUDED = re.compile(_EXCLUDES)

_WORDY = re.compile(r"[\w∅]|\[\]|\{\}")
_NUMBERS = re.compile(r"\d++")
_CLOSING_LINES = 4
_LIKE_AN_ITEM = re.compile(r"\W{0,8}(?:[A-Za-z]{1,10}\W{1,4})?\d.{0,70}$")
_ITEM = re.compile(
    r"(?!.*\b(?:answer|so|thus|hence|therefore|total|max\w*+)\b)"
    r"(?:(?:(?:step )?\d++[.):]|[-+•]) .{0,40}\d|[(\[]?(?:[a-z]{1,10} )?\d++ ?(?:[:=,)]|->?|$)"
    r"|[a-z]{3,7}: (?:nodes? |\[)?\d++[,\]]).{0,60}$|(?:node )?\d++ ?[:=] ?[\[(].*|ǂ\d++ǂ[,;]?"
)
_SENTENCE_END = re.compile(
    r"(?<=[.!])(?<!\.\.\.)(?<!e\.g\.)(?<!i\.e\.)(?<!^\d\.)(?<![,;:] \d\.) (?!or )"
    r"|(?<=\d\.)(?<!^\d\.) (?!node \d|go |start |move |or |\d)|(?<=。)(?!$)"
)
_FIRST_SENTENCE_END = re.compile(
    r"(?<=[a-z\d)\]][.!])(?<!^\d\.)(?<!\n\d\.)(?<![,;:] \d\.) (?!or )(?=[a-z])"
)
_HEADING = re.compile(r"(?:the |my )?(?:final )?(?:answer|result|conclusion|solution)")
_COURTESY = re.compile(
    r"(?:i )?hope |(?:please )?let me know|feel free|would you like|is there anything|\d++\.$"
)


def asserted(sentence: str) -> list[str]:
    """Return the clauses that a sentence commits to: none that is hedged, excluded or overruled."""
    clauses: list[str] = []
    sentence = without_asides(sentence)
    for part in INFERENCE.split(
        _ALL_BUT.sub("except", sentence) if "but" in sentence else sentence
    ):
        *before, kept = _TURN.split(part)
        if before and (_ONLY_ADDS.search(kept) or before == ["yes"] or before == ["no"]):
            kept = kept if HEDGE.search(kept) and not _ONLY_ADDS.search(kept) else before[-1]
        elif HEDGE.search(part):
            continue
        if _DISOWNED.search(kept) and not kept.startswith("no,"):
            clauses = []
        elif not HEDGE.search(kept):
            clauses += _BREAK.split(kept)
    return [clause for clause in clauses if not _EXCLUDED.match(clause)]


def without_asides(text: str) -> str:
    """Drop remarks in brackets. Bare numbers there may be the answer, and "(or 4)" is a rival."""
    if "(" not in text:
        return text
    return _ASIDE.sub("", _ASIDE.sub("", text)).strip() or text.strip("()")


def first_sentence(text: str) -> str:
    """Return the start of a marked answer up to its first full stop, over any number of lines."""
    return _FIRST_SENTENCE_END.split(text, maxsplit=1)[0]


def sentences(reply: str, *, whole: bool = False) -> list[str]:
    """Split a reply into plain sentences. A list and its introduction are one, of several lines.

    Unless `whole` is set, lines of working in the middle are left out.
    """
    units: list[list[str]] = []
    listing = False
    lines = plain(reply if whole else _without_working(reply)).split("\n")
    shapes = ["", *(_NUMBERS.sub("0", line) for line in lines), ""]
    for line, before, shape, after in zip(lines, shapes, shapes[1:], shapes[2:], strict=False):
        # Lines that differ only in their numbers make a list too.
        is_repeated = not whole and "0" in shape and shape in (before, after) and line[-1] != "."
        item = bool(is_repeated or _ITEM.fullmatch(line)) and ". " not in line[5:]
        first, *others = [line] if item else _SENTENCE_END.split(line)
        if _HEADING.fullmatch(line):
            first += ":"
        if units and item and listing:
            units[-1] += ["\n", first]
        elif units and units[-1][-1].endswith((":", "?", " is", " are")):
            # The number of a list's first item is not what its introduction leads to.
            units[-1] += ["\n", first] if item else [" ", first.removeprefix("1. ")]
        else:
            units.append([first])
        units += ([other] for other in others)
        listing = item
    found = [_one_line("".join(unit)) for unit in units]
    while len(found) > 1 and _COURTESY.match(found[-1]):
        found.pop()
    return found


def _one_line(sentence: str) -> str:
    """Join a list of one item to its introduction, so that "the flow is:" runs on into "7"."""
    head, _, item = sentence.partition("\n")
    is_one_item = item and "\n" not in item and head.endswith((":", " is"))
    return f"{head} {item.removeprefix('1. ')}" if is_one_item else sentence


def _without_working(reply: str) -> str:
    """Keep the opening, the ending, and lines that mention an answer. Only these are read."""
    lines = list(filter(_WORDY.search, reply.split("\n")))
    closing, left = len(lines), _CLOSING_LINES
    while closing and (left or _runs_on(lines[closing - 1], lines[closing])):
        closing -= 1
        if left and not _LIKE_AN_ITEM.match(lines[closing]):
            left -= 1
    kept, wanted = [], True
    for place, line in enumerate(lines[:closing]):
        if wanted or "answer" in line.lower() or "⟦" in line:
            kept.append(line)
            wanted = _runs_on(line, lines[place + 1])
    return "\n".join(kept + lines[closing:])


def _runs_on(line: str, following: str) -> bool:
    if line.rstrip(" *_`$\\\r").lower().endswith((*":?]);,}", " is", "answer")):
        return True
    return bool(_LIKE_AN_ITEM.match(line) and _LIKE_AN_ITEM.match(following))
