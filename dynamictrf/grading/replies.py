"""The parts of a reply, whatever was asked: its thinking, its tags and boxes, and its sentences."""

import json
import re
import unicodedata
from dataclasses import dataclass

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
# Markdown and JSON escape the brackets and the slash.
_TAG = re.compile(r"<\s?(\\?/)?\s?(?:final_)?answer\s?\\?>", re.IGNORECASE)
_MENTION_OF_TAGS = frozenset({"", "and", "...", "…"})
_OFFERS_ANOTHER = re.compile(r"\W{0,8}(?:or\b[^.\n]{0,24}|/\W{0,4})", re.IGNORECASE)
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{|<\|begin_of_box\|>")
_BOX_END = "<|end_of_box|>"
_BRACE = re.compile(r"[{}]")
_SPECIAL_TOKEN = re.compile(r"<\|[\w▁]{1,30}\|>|</s>|<end_of_(?:turn|utterance)>")
_JSON_ANSWER = re.compile(r'"(?:final[_ ]?)?answers?"\s*+:\s*+', re.IGNORECASE)
_WITHDRAWAL = re.compile(
    r"(?:^|[.!?>}\n])[\s*$]{0,6}(?:(?:wait|no|oops|hmm|actually|sorry|but|oh)\W{1,4}){0,3}"
    r"(?:(?:that|this)(?: answer)?(?: is| was|['’]s) (?:wrong|incorrect|a mistake|not (?:right"
    r"|correct))"
    r"|i was (?:wrong|mistaken)|i made an? (?:mistake|error)|my mistake|correction:|scratch that)",
    re.IGNORECASE,
)
_WITHDRAWING_WORDS = ("wrong", "mistake", "correct", "not right", "error", "scratch")

_ALREADY_PLAIN = re.compile(r"[a-z\d.]*+(?:->\d++)*+")
_RAISED_OR_FRACTION = re.compile(r"([²³¹⁰⁴-⁹]++)|[¼-¾⅐-⅞]")
# Applied in order, each only to a text that holds its first item, which is far cheaper to look for.
_CLEANUP = [
    (sign, re.compile(pattern), replacement)
    for sign, pattern, replacement in [
        ("\\", r"\\(?:xrightarrow\{[^{}]{0,40}\}|(?:long)?(?:left)?rightarrow)", "->"),
        ("\\", r"\\(?:to|mapsto|implies)(?![a-z])", "->"),
        ("\\", r"\\(?:emptyset|varnothing)|\\\{ ?\\\}", "∅"),
        ("\\", r"\\[lc]?dots", "..."),
        ("\\", r"\\(?:times|cdot)", "×"),
        ("\\", r"\\(?:text)?color\{\w{1,12}\}", ""),
        ("\\", r"\\(?:text\w{0,2}|math\w{2,3}|boxed|fbox|underline|bm|bf|boldsymbol)\b", "\\\\z"),
        ("\\", r"\\z\{([^{}]*+)\}", r"\1"),
        (
            "frac",
            r"\\[dtc]?frac(?:\{ ?(-?[\d.]++) ?\}|(\d))(?:\{ ?([\d.]++) ?\}|(\d))",
            r" \1\2/\3\4",
        ),
        ("/", r"(?<![\d ])- (?=\d++/)|^- (?=\d++/)", "-"),
        ("\\", r"\\(?:left|right|displaystyle|(?:begin|end)\{\w{1,12}\*?\}|[,!()\[\]])", ""),
        ("\\", r"\\(?:q?quad|[;: ])", " "),
        ("{", r"(?<![\w^}])\\?\{([\d, ]*+)(?<!\{,)\\?\}", r"[\1]"),
        ("\\", r"\\z", ""),
        ("[", r"\[ ?\]", "∅"),
        ("<", r"<br ?/?>", "\n"),
        ("<", r"</?[a-z]{1,10}>", ""),
        ("&", r"&gt;", ">"),
        ("*", r"(?<=\d)(?:\*| \* )(?=\d)", "×"),
        ("* ", r"(?m)^ *+\* ", "- "),
        ("_", r"(?<=[a-z])_(?=[a-z])", " "),
        ("```", r"```[a-z]*+(?=\n)", ""),
        ("", r"[*_`$#{}\\&~\"“”\u200b\ufe0f✅✔✓]", ""),
        ("", r"[→⇒⟶⟹➔➜➝➞➡↦↔⇨⭢]", "->"),
        ("", r"[–—−‑‐]", "-"),
        ("⁄", "⁄", "/"),
        ("->", r"(?:--| -)[\d.]{1,12}--?>", "->"),
        ("--", r"---*+", "-"),
        (">", r"-(?: ?[(\[][\d.]{1,12}[)\]] ?-?| )>|<[-=]>|==?>|>>", "->"),
        ("’", "’", "'"),
        ("'", r"'(\w{1,15})'", r"\1"),
    ]
]

_WORDY = re.compile(r"[\w∅]|\[\]|\{\}")
_CLOSING_LINES = 4
_EDGE_CHARACTERS = 4000
_LIKE_AN_ITEM = re.compile(r"\W{0,8}(?:[A-Za-z]{1,10}\W{1,4})?\d.{0,70}$")
_ITEM = re.compile(
    r"(?!.*\b(?:answer|so|thus|hence|therefore|total|max\w*+)\b)"
    r"(?:(?:(?:step )?\d++[.):]|[-+•]) .{0,40}\d|[(\[]?(?:[a-z]{1,10} )?\d++ ?(?:[:=,)]|->?|$)"
    r"|[a-z]{3,7}: (?:nodes? |\[)?\d++[,\]]).{0,60}$|(?:node )?\d++ ?[:=] ?[\[(].*"
)
_SENTENCE_END = re.compile(
    r"(?<=[.!])(?<!\.\.\.)(?<!e\.g\.)(?<!i\.e\.)(?<!^\d\.)(?<![,;:] \d\.) |(?<=\d\.)(?<!^\d\.) "
    r"(?!node \d|go |start |move |\d)"
)
_HEADING = re.compile(r"(?:the |my )?(?:final )?(?:answer|result|conclusion|solution)")
_COURTESY = re.compile(
    r"(?:i )?hope |(?:please )?let me know|feel free|would you like|is there anything"
)


@dataclass(frozen=True, slots=True)
class Marked:
    """Text that a reply marks as an answer, and where the mark starts and ends."""

    text: str
    start: int
    end: int


def spoken(reply: str) -> str:
    """The reply less its thinking, its programs and any echo of the prompt's example."""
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
        reply = _PROGRAM.sub(_less_code, reply)
    return _ECHO.sub("", reply) if " in tags" in reply else reply


def _less_code(block: re.Match[str]) -> str:
    """Tags that start a line are no code: some models answer before they close the block."""
    return "".join(block[0].partition("\n<answer>")[1:]) if _CODE.search(block[0]) else block[0]


def tagged(reply: str) -> list[Marked]:
    """The last pair of tags; and the one before it, if the reply offers one "or" the other."""
    pairs: list[Marked] = []
    opening = None
    for tag in _TAG.finditer(reply):
        if not tag[1]:
            opening = tag
        elif opening:
            pair = Marked(reply[opening.end() : tag.start()], opening.start(), tag.end())
            if pair.text.strip(" \n`\\") not in _MENTION_OF_TAGS:
                offered = pairs and _OFFERS_ANOTHER.fullmatch(reply, pairs[-1].end, pair.start)
                pairs = [pairs[-1], pair] if offered else [pair]
            opening = None
    return pairs


def boxes(reply: str) -> list[Marked]:
    """LaTeX's boxes, with braces nested to any depth, and GLM's."""
    found: list[Marked] = []
    while opening := _BOX.search(reply, found[-1].end if found else 0):
        closing = _box_end(reply, opening)
        if not closing:
            break
        found.append(Marked(reply[opening.end() : closing[0]], opening.start(), closing[1]))
    return found


def _box_end(reply: str, opening: re.Match[str]) -> tuple[int, int] | None:
    if opening[0].startswith("<"):
        end = reply.find(_BOX_END, opening.end())
        return None if end < 0 else (end, end + len(_BOX_END))
    depth = 1
    for brace in _BRACE.finditer(reply, opening.end()):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.span()
    return None


def json_answer(reply: str) -> str | None:
    """The value of the last "answer" key, as text."""
    keys = list(_JSON_ANSWER.finditer(reply)) if '":' in reply else []
    try:
        value = json.JSONDecoder().raw_decode(reply, keys[-1].end())[0] if keys else None
        return (
            value if value is None or type(value) is str else json.dumps(value, ensure_ascii=False)
        )
    except (ValueError, RecursionError):
        return None


def after_withdrawal(reply: str) -> str | None:
    """What follows the last "that is wrong" or the like, or None where there is none."""
    lowered = reply.lower()
    if not any(word in lowered for word in _WITHDRAWING_WORDS):
        return None
    ends = [found.end() for found in _WITHDRAWAL.finditer(reply)]
    return reply[ends[-1] :].lstrip(" .,:;!*") if ends else None


def bare(reply: str) -> str:
    """Less stray tags and special tokens, and the middle of a very long reply."""
    if len(reply) > 2 * _EDGE_CHARACTERS:
        reply = f"{reply[:_EDGE_CHARACTERS]}\n...\n{reply[-_EDGE_CHARACTERS:]}"
    if "<" not in reply:
        return reply
    return _SPECIAL_TOKEN.sub(lambda m: m[0] if "box" in m[0] else "", _TAG.sub("\n", reply))


def plain(text: str) -> str:
    """Lower case, with no markdown or LaTeX, single spaces, and `->` for every arrow."""
    text = text.strip().lower()
    if text.isascii() and _ALREADY_PLAIN.fullmatch(text):
        return text
    if not text.isascii():  # Left to NFKC, 7½ would become 71/2, and 2³ 23.
        text = _RAISED_OR_FRACTION.sub(lambda m: f"^{m[0]}" if m[1] else f" {m[0]}", text)
        text = unicodedata.normalize("NFKC", text)
    if "<|" in text:
        text = _SPECIAL_TOKEN.sub("", text)
    for sign, pattern, replacement in _CLEANUP:
        if sign in text:
            text = pattern.sub(replacement, text)
    return "\n".join(" ".join(words) for words in map(str.split, text.split("\n")) if words)


def sentences(reply: str) -> list[str]:
    """The plain sentences that may hold an answer. A list and its introduction are one."""
    units: list[list[str]] = []
    listing = False
    for line in plain(_telling_lines(reply)).split("\n"):
        item = bool(_ITEM.fullmatch(line)) and ". " not in line[5:]
        first, *others = [line] if item else _SENTENCE_END.split(line)
        if _HEADING.fullmatch(line):
            first += ":"
        if units and item and listing:
            units[-1] += ["\n", first]
        elif units and units[-1][-1].endswith((":", "?", " is", " are")):
            units[-1] += ["\n" if item else " ", first]
        else:
            units.append([first])
        units += ([other] for other in others)
        listing = item
    found = [_one_line("".join(unit)) for unit in units]
    while len(found) > 1 and _COURTESY.match(found[-1]):
        found.pop()
    return found


def _one_line(sentence: str) -> str:
    """One item is no list: "the flow is:" runs on into "7"."""
    head, _, item = sentence.partition("\n")
    return (
        f"{head} {item}" if head.endswith((":", " is")) and "\n" not in item and item else sentence
    )


def _telling_lines(reply: str) -> str:
    """Leave out the working, which no rule reads and which is most of the cost of `plain`."""
    lines = list(filter(_WORDY.search, reply.split("\n")))
    closing, left = len(lines), _CLOSING_LINES
    while closing and (left or _runs_on(lines[closing - 1], lines[closing])):
        closing -= 1
        if left and not _LIKE_AN_ITEM.match(lines[closing]):
            left -= 1
    kept, wanted = [], True
    for place, line in enumerate(lines[:closing]):
        if wanted or "answer" in line.lower():
            kept.append(line)
            wanted = _runs_on(line, lines[place + 1])
    return "\n".join(kept + lines[closing:])


def _runs_on(line: str, following: str) -> bool:
    if line.rstrip(" *_`$\\\r").lower().endswith((*":?]);,}", " is", "answer")):
        return True
    return bool(_LIKE_AN_ITEM.match(line) and _LIKE_AN_ITEM.match(following))
