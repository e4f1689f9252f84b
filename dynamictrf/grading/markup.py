"""Removing markdown, LaTeX and escapes from a reply, so that each thing has one spelling."""

import html
import re
import unicodedata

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
        ("", r"(?<=\d)(?:</?[a-z]{1,10}>|[`${}]|\*\*)++(?=\d)", " "),  # Two numbers stay two.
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

_LATEX_COMMAND = re.compile(r"\$?\\(?:text\w{0,2}|math\w{2,3}|underline) ?\{([^{}]*+)\}\$?")
_HTML_OR_INVISIBLE = re.compile(
    r"</?(?:b|i|u|em|strong|code|p|ul|ol|li)>|[\u00ad\u200b-\u200f\ufeff]"
)
_ESCAPE = re.compile(r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})|\\([_\"\\$%&#])")


def unescaped(text: str) -> str:
    """Undo the escapes of JSON, HTML and markdown that a model copies with a name, keeping case."""
    text = _HTML_OR_INVISIBLE.sub("", text.replace("</li>", "\n").replace("</p>", "\n"))
    if "\\" in text:
        text = _LATEX_COMMAND.sub(r"\1", text)
        text = _ESCAPE.sub(lambda found: found[2] or chr(int(found[1], 16)), text)
    return re.sub(r"&#?\w{1,12};", lambda entity: html.unescape(entity[0]), text)


def plain(text: str) -> str:
    """Return the text in lower case, with no markup, single spaces, and `->` for every arrow."""
    text = text.strip().lower()
    if text.isascii() and _ALREADY_PLAIN.fullmatch(text):
        return text
    if not text.isascii():  # Left to NFKC, 7½ would become 71/2, and 2³ 23.
        text = _RAISED_OR_FRACTION.sub(lambda m: f"^{m[0]}" if m[1] else f" {m[0]}", text)
        text = unicodedata.normalize("NFKC", text)
    for sign, pattern, replacement in _CLEANUP:
        if sign in text:
            text = pattern.sub(replacement, text)
    return "\n".join(" ".join(words) for words in map(str.split, text.split("\n")) if words)
