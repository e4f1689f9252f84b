"""Step one of grading: find the part of a reply that holds its answer, whatever was asked."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

_THOUGHT = (
    r"(?:\w{1,8}:)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|scratch_?pad|reflection|analysis)"
)
_THINKING = re.compile(
    rf"<(?:(?P<closes>\\?/ ?{_THOUGHT} ?|\|end_(?:of_thought|thinking)\||channel\|"
    r"|\|channel\|>final<\|message\||unused95)"
    rf"|{_THOUGHT}(?: [^<>]{{0,40}})?|\|(?:begin_of_thought|start_thinking)\|"
    r"|\|channel\|>analysis<\|message\||\|channel|unused94)>(?!`| tags?\b)",
    re.IGNORECASE,
)
_OTHER_BRACKETS = re.compile(r"[\[◁](/?think(?:ing)?)[\]▷]", re.IGNORECASE)
# What is left of gpt-oss's channels when a server drops the special tokens.
_FINAL_CHANNEL = "assistantfinal"
_PROGRAM = re.compile(
    r"```(?:python|py|java|javascript|js|cpp|c\+\+|c|go|rust)\n(?:[^`]++|`(?!``))*+(?:```|$)"
)
_CODE = re.compile(r"\b(?:def|import|return|print|for|while|if|function)\b")
_ECHO = re.compile(
    r"(?:put|give|write) (?:your answer|the \w++) in tags[^<\n]{0,120}"
    r"<answer>[^<]{0,80}</answer>(?: or <answer>[^<]{0,80}</answer>)?",
    re.IGNORECASE,
)
# The kinds of answer that the prompt offers, filled in like a form.
_FORM = re.compile(
    r"(?im)(?:^[-* ]*+(?:an? )?(?:name|list of names|number|yes or no)(?: is)?:.*\n?){2,}"
)
# Markdown and JSON escape the brackets and the slash.
_TAG = re.compile(r"<\s?(\\?/)?\s?(?:final_)?answer\s?\\?>", re.IGNORECASE)
_MENTION_OF_TAGS = frozenset({"", "and", "...", "…"})
_OFFERS_ANOTHER = re.compile(r"\W{0,8}(?:or\b[^.\n]{0,24}|/\W{0,4})", re.IGNORECASE)
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_BRACE = re.compile(r"[{}]")
_SPECIAL_TOKEN = re.compile(r"<\|[\w▁]{1,30}\|>|</s>|<end_of_(?:turn|utterance)>")
_JSON_ANSWER = re.compile(r'"(?:final[_ ]?)?answers?"\s*+:\s*+', re.IGNORECASE)
_STRUCTURED = re.compile(r'\s*+(?:```(?:json)?\s*+)?\{\s*+"working"\s*+:')
_WITHDRAWAL = re.compile(
    r"(?:^|[.!?>}\n])[\s*$]{0,6}(?:(?:wait|no|oops|hmm|actually|sorry|but|oh)\W{1,4}){0,3}"
    r"(?:(?:that|this)(?: answer)?(?: is| was|['’]s) (?:wrong|incorrect|a mistake|not (?:right"
    r"|correct))"
    r"|i was (?:wrong|mistaken)|i made an? (?:mistake|error)|my mistake|correction:|scratch that)",
    re.IGNORECASE,
)
_WITHDRAWING_WORDS = ("wrong", "mistake", "correct", "not right", "error", "scratch")

_INVENTED_QUESTION = re.compile(r"\n(?:Q|Question):")
_MOST_PROSE, _MOST_IN_TAGS = 8000, 50_000  # characters
# Numbers stay as they were written, so that the version 3.10 does not become 3.1.
_JSON = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)
BOX_START, BOX_END = "⟦", "⟧"


class Extracted(NamedTuple):
    """The text that holds a reply's answer, with any boxes between `BOX_START` and `BOX_END`."""

    text: str
    marked: bool  # The reply marks this text as its answer. Otherwise it is the whole reply.
    tagged: bool  # It does so in the way that the prompt asks: by tags, or by the JSON schema.


def extract(reply: str) -> Extracted:
    """Return the last answer tags' text, or else JSON's "answer", or else all that is left."""
    structured = _STRUCTURED.match(reply)
    if not structured:
        reply = without_drafts(reply)
        structured = _STRUCTURED.match(reply)
    if structured:  # Its working is never read, even where the reply was cut off there.
        answer = _json_answer(reply)
        return Extracted(answer or "", True, answer is not None)
    pairs, end = _last_tags(reply)
    corrected = _after_withdrawal(reply[end:]) if len(reply) - end > 1 else None
    if pairs and corrected is None:
        texts = (_after_withdrawal(text) or text.strip() for text in pairs)
        return Extracted(_tidied(" or ".join(texts), _MOST_IN_TAGS), True, True)
    reply = reply if corrected is None else corrected
    if (answer := _json_answer(reply)) is not None:
        return Extracted(answer, True, False)
    reply = _FORM.sub("", reply)
    # A base model goes on to ask and answer questions of its own.
    own = _INVENTED_QUESTION.split(reply, maxsplit=1)[0].strip()
    return Extracted(_tidied(reply if not own or own.endswith(("?", ":")) else own), False, False)


def without_drafts(reply: str) -> str:
    """Return the reply without its thinking, its programs and any echo of the prompt's example."""
    if reply.startswith("analysis") and not reply.startswith(("analysis ", "analysis:")):
        reply = reply.partition(_FINAL_CHANNEL)[2]
    kept: list[str] = []
    start = 0
    thinking = False
    if "]" in reply or "▷" in reply:
        reply = _OTHER_BRACKETS.sub(r"<\1>", reply)
    for mark in _THINKING.finditer(reply):
        if mark["closes"]:
            if not thinking:  # The prompt opened it.
                kept = []
            thinking, start = False, mark.end()
        elif not thinking:
            kept.append(reply[start : mark.start()])
            thinking = True
    reply = "\n".join(kept if thinking else [*kept, reply[start:]])
    if "```" in reply:
        reply = _PROGRAM.sub(_without_code, reply)
    return _ECHO.sub("", reply) if " in tags" in reply else reply


def _without_code(block: re.Match[str]) -> str:
    """Drop a block of code, but keep answer tags that a model wrote before closing the block."""
    return "".join(block[0].partition("\n<answer>")[1:]) if _CODE.search(block[0]) else block[0]


def _last_tags(reply: str) -> tuple[list[str], int]:
    """Return the last pair's text and its end. "A or B" in two pairs of tags gives both texts."""
    texts: list[str] = []
    opening, end = None, 0
    for tag in _TAG.finditer(reply):
        if not tag[1]:
            opening = tag
        elif opening:
            text = reply[opening.end() : tag.start()]
            if text.strip(" \n`\\") not in _MENTION_OF_TAGS:
                offered = texts and _OFFERS_ANOTHER.fullmatch(reply, end, opening.start())
                texts, end = [texts[-1], text] if offered else [text], tag.end()
            opening = None
    return texts, end


def _json_answer(reply: str) -> str | None:
    """Return the value of the last "answer" key as text, with "unknown" for null."""
    keys = list(_JSON_ANSWER.finditer(reply)) if '"' in reply else []
    with suppress(ValueError, RecursionError, IndexError):
        value, end = _JSON.raw_decode(reply, keys[-1].end())
        if end < len(reply) or reply[-1] in '"]':  # A number may have been cut short.
            return "unknown" if value is None else _as_text(value)
    return None


def _as_text(value: Any) -> str:
    """Write a JSON value as text. A list of one item stands for that item."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        value = value[0]
    if isinstance(value, str):
        return value
    return re.sub(r'"(-?(?:0|[1-9]\d*)(?:\.\d+)?)"', r"\1", json.dumps(value, ensure_ascii=False))


def _after_withdrawal(text: str) -> str | None:
    """Return what follows the last "that is wrong" or the like, or None where there is none."""
    lowered = text.lower()
    if not any(word in lowered for word in _WITHDRAWING_WORDS):
        return None
    ends = [found.end() for found in _WITHDRAWAL.finditer(text)]
    return text[ends[-1] :].lstrip(" .,:;!*") if ends else None


def _tidied(text: str, most: int = _MOST_PROSE) -> str:
    """Mark the boxes, and drop stray tags, special tokens and the middle of a very long text."""
    if len(text) > most:
        text = f"{text[: most // 2]}\n...\n{text[-most // 2 :]}"
    if "<" in text:
        text = text.replace("<|begin_of_box|>", BOX_START).replace("<|end_of_box|>", BOX_END)
        text = _SPECIAL_TOKEN.sub("", _TAG.sub("\n", text))
    start = 0
    while "box" in text and (box := _BOX.search(text, start)):
        depth, start = 1, box.start()
        for brace in _BRACE.finditer(text, box.end()):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                inside = text[box.end() : brace.start()]
                text = f"{text[:start]}{BOX_START}{inside}{BOX_END}{text[brace.end() :]}"
                break
        else:
            break
    return text.strip()
