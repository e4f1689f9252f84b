"""Which part of a reply is its answer: its tags, or else its boxes, its cues and its conclusion."""

import re
from collections.abc import Sequence

from dynamictrf.grading import replies
from dynamictrf.grading.forms import Form, Value
from dynamictrf.grading.forms.base import CONCLUDES, GOES_ON, HEDGE
from dynamictrf.grading.replies import Marked, plain

CUE = re.compile(
    r"\b(final )?answers?(?: (?:to|for) (?:the|this|that|your) (?:question|problem)(?: above)?)?"
    r"(?:,? (?:therefore|then|here),?)?(?: (?:is|are|(?:would|should|must|will) be)\b:?| ?[:=]"
    r"| - )\s?"
)
SECOND_THOUGHT = re.compile(
    r"\b(?:wait|actually|on second thoughts?|on reflection|let me (?:re|double|check)|correct"
    r"(?:ed)? answer)"
)
_NOT_ITS_OWN = re.compile(
    r"\b(?:(?:wrong|incorrect|naive|tempting|previous|earlier|first|initial|example|possible) $"
    r"|perhaps|(?:not|n't|never) (?:think|say|believe|mean)|(?:one|you|some) (?:might|may|could))"
)
_CONDITION = re.compile(r"\b(?:if|whether|unless|otherwise|suppose|assuming|provided|when|maybe)\b")
_INFERENCE = re.compile(r", (?:and )?(?:so|thus|hence|therefore)\b")
_REASON = re.compile(r",? (?:because|since) ")
NEXT_QUESTION = re.compile(r"\n(?:Q|Question):")
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|\n")
_RESULT = re.compile(
    r"answer|total|final|max|short|result|sum|together|\b(?:so|thus|hence|therefore|overall)\b"
)
_BOX_DOUBTED = re.compile(r"\W*+(?:or\b|is (?:not|wrong|incorrect|only)|isn't|would be wrong)")
_BOX_DENIED = re.compile(r"(?:\bnot|n't|\bthan|at least|\bor)(?: be)?\W*+$")
_OPENS_WITH_A_VERDICT = re.compile(r"(?:a: )?(?:yes|no|true|false)\b")
_NEAR = 200
_CONCLUSION_WITHIN = 6


def answers_in(reply: str, form: Form[Value]) -> tuple[list[Value], bool]:
    """Every answer that the reply settles on, and whether it used the tags."""
    pairs, text = settled(reply)
    if pairs:
        return [value for pair in pairs for value in _in_tags(pair.text, form)], True
    return _untagged(text, form), False


def settled(reply: str) -> tuple[list[Marked], str]:
    """The tags that stand; or else none, and the text that has not been withdrawn."""
    reply = replies.spoken(reply)
    pairs = replies.tagged(reply)
    rest = reply[pairs[-1].end :] if pairs else reply
    corrected = replies.after_withdrawal(rest) if len(rest) > 1 else None
    return (pairs, rest) if corrected is None else ([], corrected)


def _in_tags(text: str, form: Form[Value]) -> list[Value]:
    """Some models put a whole explanation there."""
    if "box" in text and (boxed := _boxed(text, form)):
        return boxed
    values = form.read(plain(text))
    if " " not in text or (values and "answer" not in text.lower()):
        return values
    return _prose(replies.bare(text), form) or values


def _untagged(reply: str, form: Form[Value]) -> list[Value]:
    if (stated := replies.json_answer(reply)) is not None:
        return form.read(plain(stated))
    reply = replies.bare(reply)
    # A base model goes on to ask and answer questions of its own.
    own, *invented = NEXT_QUESTION.split(reply, maxsplit=1)
    if invented and (values := _untagged(own, form)):
        return values
    boxed = _boxed(reply, form) if "box" in reply else None
    return _prose(reply, form) if boxed is None else boxed


def _boxed(reply: str, form: Form[Value]) -> list[Value] | None:
    """None without a box of this form. A box may hold a step, which a later result overrules."""
    read = [(box, form.read(plain(box.text))) for box in replies.boxes(reply)]
    read = [(box, values) for box, values in read if values]
    if not read:
        return None
    last, values = read[-1]
    start = read[-2][0].end if len(read) > 1 else 0
    before, after = _around(reply, last, start)
    later = replies.sentences(reply[last.end :].lstrip(" $.,)]\\\n"))
    if cued := _cued(later, form):
        return cued[0] or cued[1]
    is_result = bool(_RESULT.search(before)) or not (before + after).strip(" .")
    concluding = [s for s in later if not is_result or CONCLUDES.match(s)]
    if concluding and (stated := form.find(_ends(concluding))):
        return stated + values if is_result else stated
    if _BOX_DOUBTED.match(after) or _BOX_DENIED.search(before) or HEDGE.search(f"{before} {after}"):
        return []
    if not is_result and GOES_ON.search(later[-1]):
        return []
    return values if is_result else [value for _, values in read for value in values]


def _around(reply: str, box: Marked, start: int) -> tuple[str, str]:
    """The rest of the box's sentence, from its last inference on."""
    before = _SENTENCE_END.split(reply[max(start, box.start - _NEAR) : box.start].rstrip("$\\[ \n"))
    after = _SENTENCE_END.search(reply, box.end, box.end + _NEAR)
    lead = plain(before[-1])
    inferences = [found.start() for found in _INFERENCE.finditer(lead)]
    return (
        lead[inferences[-1] if inferences else 0 :],
        plain(reply[box.end : after.end() if after else box.end + _NEAR]),
    )


def _prose(reply: str, form: Form[Value]) -> list[Value]:
    """Trust what the reply calls its answer, and otherwise how it opens and closes."""
    sentences = replies.sentences(reply)
    values = _stated(sentences, form)
    if values and values.count(values[0]) < len(values):
        turns = [place for place, s in enumerate(sentences) if place and SECOND_THOUGHT.search(s)]
        # Only a full statement overrules an earlier one: "Yes. Wait, no." settles nothing.
        if turns and len((rest := sentences[turns[-1] :])[-1].split()) > 3:
            return _stated(rest, form) or values
    return values


def _stated(sentences: Sequence[str], form: Form[Value]) -> list[Value]:
    final, others = _cued(sentences, form) or ([], [])
    if final:
        return final
    if others:  # Only a verdict at the very start, or a later statement, can contradict them.
        last = max(place for place, sentence in enumerate(sentences) if "answer" in sentence)
        opening = sentences[:1] if last and _OPENS_WITH_A_VERDICT.match(sentences[0]) else []
        later = [
            s for s in sentences[last + 1 :][-2:] if CONCLUDES.search(s) or SECOND_THOUGHT.search(s)
        ]
        return others + (form.find([*opening, *later]) if opening or later else [])
    if values := form.find(_ends(sentences)):
        return values
    # The conclusion may be followed by a few sentences that explain it.
    for sentence in reversed(sentences[-_CONCLUSION_WITHIN:]):
        if GOES_ON.search(sentence):
            break
        if CONCLUDES.search(sentence):
            return form.find([sentence])
    return []


def _ends(sentences: Sequence[str]) -> list[str]:
    """The first sentence and the last two; or the last alone, where the work goes on."""
    closing = 1 if GOES_ON.search(sentences[-1]) else 2
    return [*sentences[:1], *sentences[1:][-closing:]]


def _cued(sentences: Sequence[str], form: Form[Value]) -> tuple[list[Value], list[Value]] | None:
    """What follows "final answer", and what follows any other "the answer is"."""
    final: list[Value] = []
    others: list[Value] = []
    for sentence in sentences:
        cues = list(CUE.finditer(sentence)) if "answer" in sentence else []
        for cue, following in zip(cues, [*cues[1:], None], strict=False):
            if is_own_cue(sentence[max(0, cue.start() - _NEAR) : cue.start()]):
                claim = sentence[cue.end() : following.start() if following else None]
                values = form.read(_REASON.split(claim, maxsplit=1)[0])
                (final if cue[1] else others).extend(values)
    return (final, others) if final or others else None


def is_own_cue(before: str) -> bool:
    """Not such as "if a node repeats, the answer is yes"."""
    before = _INFERENCE.split(before)[-1].rpartition("? ")[2]
    return not _CONDITION.search(before) and not _NOT_ITS_OWN.search(before)
