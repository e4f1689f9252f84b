"""Where free text states its answer: its passages, from the most to the least trusted.

The order is the same for every type of answer. The first passage that a parser can read decides.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dynamictrf.grading.clauses import CONCLUDES, HEDGE, INFERENCE
from dynamictrf.grading.extract import BOX_END, BOX_START

_CUE = re.compile(
    r"\b(final )?answers?(?: (?:to|for) (?:the|this|that|your) (?:question|problem)(?: above)?)?"
    r"(?:,? (?:therefore|then|here),?)?(?: (?:is|are|(?:would|should|must|will) be)\b:?| ?[:=]"
    r"| - )\s?"
)
_NOT_ITS_ANSWER = re.compile(
    r"\b(?:(?:no|wrong|incorrect|naive|tempting|previous|earlier|first|initial|example|possible) $"
    r"|(?:not|n't|never) (?:think|say|believe|mean)|(?:one|you|some) (?:might|may|could)"
    r"|(?:if|whether|unless|otherwise|suppose|assuming|provided|when|maybe|perhaps)\b)"
)
_SECOND_THOUGHT = re.compile(
    r"\b(?:wait|actually|on second thoughts?|on reflection|let me (?:re|double|check)"
    r"|correct(?:ed)? answer)"
)
_GOES_ON = re.compile(
    r"^(?:next|now|then|but|however|wait|hmm|let me(?! know)|let's|let us)\b"
    r"|\b(?:need to|have to|not yet)\b"
)
_PLAN = re.compile(r"^to \w++ [^,]*+, (?:we|you|let)\b.*\b(?:need|can|follow|use|let|'s)\b")
_WORKING = re.compile(r"^to |\bwe (?!get|(?:can )?conclude)")
_NOT_A_PLAIN_STATEMENT = re.compile(r"^to |:|[a-z], ")
_SUPERLATIVE = re.compile(
    r"\b(?:max|minim|largest|greatest|smallest|shortest|lightest|cheapest|least (?![\d ])|best"
    r"|optimal|total|overall|final|at most|in all|altogether|common)"
)
_BOX = re.compile(f"{BOX_START}++([^{BOX_START}{BOX_END}]*+)")
_JOINED_BOXES = re.compile(f"{BOX_END}(,? (?:or|and) |, ){BOX_START}")
_BOX_OF_A_RESULT = re.compile(rf"answer|total|final|max|short|result|sum|together|^\W*+{BOX_START}")
_BOX_DOUBTED = re.compile(
    rf"(?:\bnot|n't|\bthan|at least|\bor)(?: be)?\W*?{BOX_START}"
    rf"|{BOX_END}\W*+(?:or\b|is (?:not|wrong|incorrect|only)|isn't|would be wrong)"
)
_NO_BOXES = str.maketrans("", "", BOX_START + BOX_END)
_OPENING_VERDICT = re.compile(r"(?:a: )?(?:yes|no|true|false)(?=[,.!]|$)|^\d++$")
_CONCLUSION_WITHIN = 6


class Passage(NamedTuple):
    """Sentences that are read together, so that two answers in them contradict each other."""

    marked: Sequence[str] = ()  # The reply calls each of these its answer.
    stated: Sequence[str] = ()
    only: re.Pattern[str] | None = None  # If given, only the clauses that match are read.
    agreeing: Sequence[str] = ()  # If given, these must give the same answer, and no other.
    explaining: Sequence[str] = ()  # These need not give an answer, but must not state another.


def passages(sentences: Sequence[str], *, cut_off: bool, whole: bool) -> Iterator[Passage]:
    """Yield the places to look in. With `whole`, an answer may be spread over every sentence."""
    turns = [place for place, s in enumerate(sentences) if place and _SECOND_THOUGHT.search(s)]
    # Only a full statement overrules an earlier one: "Yes. Wait, no." settles nothing.
    if turns and len(sentences[-1].split()) > 3:
        yield from _passages(sentences[turns[-1] :], cut_off, whole, revised=True)
    yield from _passages(sentences, cut_off, whole, revised=False)


def _passages(
    boxed: Sequence[str], cut_off: bool, whole: bool, *, revised: bool
) -> Iterator[Passage]:
    sentences = [sentence.translate(_NO_BOXES) for sentence in boxed]
    cues = list(_cues(sentences))
    yield Passage([claim for _, final, claim in cues if final])

    opening = _OPENING_VERDICT.findall(sentences[0])[:1] if len(sentences) > 1 else []
    goes_on = cut_off or bool(_GOES_ON.search(sentences[-1]) and len(sentences) > revised)
    boxes = [(place, part) for place, s in enumerate(boxed) for part in _parts_with_boxes(s)]
    if boxes:
        place, part = boxes[-1]
        is_result = _BOX_OF_A_RESULT.search(part) or CONCLUDES.match(part)
        if is_result and not (cues and cues[-1][0] > place):
            yield Passage(_BOX.findall(part), _afterthoughts(sentences[place + 1 :]))
    if cues:
        later = sentences[cues[-1][0] + 1 :]
        claims = [claim for *_, claim in cues]
        yield Passage(claims, [*opening, *_afterthoughts(later)], explaining=later[:1])
    if boxes:
        after = [boxed[place].rpartition(BOX_END)[2], *sentences[place + 1 :]]
        yield Passage((), after[-2:], _SUPERLATIVE)
        yield Passage((), after[-2:], CONCLUDES)
        if not goes_on:
            yield Passage([box for _, part in boxes for box in _BOX.findall(part)])
    if revised and goes_on:
        return
    yield from _prose(sentences, opening, cut_off=cut_off, goes_on=goes_on, whole=whole)


def _prose(
    sentences: Sequence[str], opening: Sequence[str], *, cut_off: bool, goes_on: bool, whole: bool
) -> Iterator[Passage]:
    """Yield the places where a reply may state an answer without calling it one."""
    closing = sentences[-1:] if goes_on else sentences[-2:]
    ends = list(dict.fromkeys([sentences[0], *closing]))
    # What "we" do after a plan is still working, and an introduction leads to nothing.
    working = _WORKING if _PLAN.search(sentences[0]) else _PLAN
    ends = [s for s in ends if not working.search(s) and not s.endswith(":")]
    concluding = [sentence for sentence in closing if CONCLUDES.search(sentence)]
    if concluding and not cut_off:  # What a cut-off reply concludes on its way is a step.
        yield Passage((), concluding, _SUPERLATIVE)
        yield Passage((), [*concluding, *opening], None if opening else CONCLUDES)
    if goes_on:
        is_working = _NOT_A_PLAIN_STATEMENT.search(sentences[0]) or any(
            map(_GOES_ON.search, sentences)
        )
        if _OPENING_VERDICT.match(sentences[0]) or not is_working:
            yield Passage((), sentences[:1], agreeing=sentences)
        return
    if not whole:
        yield Passage((), ends, _SUPERLATIVE, explaining=opening)
    yield Passage((), ends, agreeing=sentences)
    # The conclusion may be followed by a few sentences that explain it.
    for place in reversed(range(len(sentences))[-_CONCLUSION_WITHIN:]):
        if _GOES_ON.search(sentences[place]):
            break
        if CONCLUDES.search(sentences[place]):
            yield Passage((), [sentences[place]], agreeing=sentences[place:])
            break


def without_boxes(text: str) -> str:
    return text.translate(_NO_BOXES)


def _cues(sentences: Sequence[str]) -> Iterator[tuple[int, bool, str]]:
    """Yield what follows each "the answer is", with its sentence's place and whether it is final.

    The cue in "if a node repeats, the answer is yes" does not count.
    """
    for place, sentence in enumerate(sentences):
        cues = list(_CUE.finditer(sentence)) if "answer" in sentence else []
        for cue, following in zip(cues, [*cues[1:], None], strict=False):
            before = INFERENCE.split(sentence[max(0, cue.start() - 200) : cue.start()])[-1]
            if not _NOT_ITS_ANSWER.search(before.rpartition("? ")[2]):
                yield place, bool(cue[1]), sentence[cue.end() : following and following.start()]


def _afterthoughts(sentences: Sequence[str]) -> list[str]:
    """Return those of the last sentences that could contradict an answer given before them."""
    return [s for s in sentences[-2:] if CONCLUDES.search(s) or _SECOND_THOUGHT.search(s)]


def _parts_with_boxes(sentence: str) -> list[str]:
    """Split a sentence at each "so", and keep the parts with boxes that are not in doubt."""
    if BOX_START not in sentence:
        return []
    parts = INFERENCE.split(_JOINED_BOXES.sub(r"\1", sentence.rpartition("? ")[2]))
    return [
        part
        for part in parts
        if BOX_START in part and not (HEDGE.search(part) or _BOX_DOUBTED.search(part))
    ]
