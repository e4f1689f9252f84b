"""Counting a text's tokens, with a tokenizer's file or by an estimate that errs high."""

import math
import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from dynamictrf.errors import UserError

TokenCounter = Callable[[str], int]

# One match is one token, so a word in a sentence takes fewer than a name or an identifier.
# Stored prompts are cut by this count, so a change to it buys their replies again.
_TOKEN = re.compile(
    r" [a-z]{1,8}(?![a-z]*\))|[A-Z][a-z]{1,3}|(?<=[(_])[a-z]{1,3}|[a-z]{1,4}|[A-Z]{1,2}"
    r"|\n *| {2,}| (?=[\d\x80-\U0010ffff])|\"[,:]|->|[^ ]"
)
# Where a word takes a further token: at two letters that English seldom joins, in a long word, and
# at a letter of a script that tokenizers spell in bytes, such as Armenian, Tamil or Korean.
_RARE = re.compile(
    r"[b-df-hj-np-tv-xz](?=[bcdfgkmnpvwx](?<!n[cdgkn]|r[cdgkmnp]|l[dm]|m[bmp]|s[cp]|ck|ff|pp|tw))"
    r"|[jqvxz](?=[hlrst])|[a-z](?=[jqz])|[a-z](?<=[a-z]{10})(?![a-z])"
    r"|[eu][wy](?=[aiou])|a(?=[aeo])|eu|ii|uo"
    r"|[\u0530-\u058f\u0700-\u07ff\u0a00-\u0dff\u0e80-\u1fff\uac00-\ud7af]"
)
_WORD = re.compile(r"\s*\S+|\s+")  # Neither pattern looks beyond a word and the spaces before it.
_LOWER_CASE_WORD = re.compile(r" [a-z][^\W\d_]*\b")
# Words that other languages lack. Each shows that some of its line's words are English.
_ENGLISH = frozenset(
    re.findall(
        r"\w+",
        "the and of to with that for by from at as are it its his her him he she they their who "
        "has have had this which but not or when into be",
    )
)
_WORDS_FOR_EACH_ENGLISH = 8
_FOREIGN_LETTERS = 2  # in a token of another language
_LONG_WORD = re.compile(r"\b[^\W\d_]{4,}\b")  # Other words are seldom undercounted.
_REPEAT_VARIANCE = 0.4  # of a word's count, for each of its letters
_MARGIN = 0.03  # for a small vocabulary
_WIDE_MARGIN = 0.3  # for each byte past a character's first


@lru_cache(maxsize=8)  # A text is counted to see if it fits, and again to report its size.
def count_tokens(text: str) -> int:
    """Estimate a text's tokens with no tokenizer, a little above what common ones count.

    Each digit is a token, and so is each byte of a character outside ASCII but its first. The
    margin grows like a standard deviation: errors on different words partly cancel, while those on
    a repeated name add up.
    """
    tokens, shared = sum(map(_more_if_foreign, text.split("\n"))), 0
    for word, times in Counter(_WORD.findall(text)).items():
        each, letters = _measure(word)
        tokens += times * each
        shared += times * (times - 1) * letters
    if not text.isascii():
        wide = [len(c.encode(errors="replace")) - 1 for c in text if c > "\x7f"]
        tokens += (1 + _WIDE_MARGIN) * sum(wide) - sum(map(bool, wide))
    return math.ceil((1 + _MARGIN) * tokens + math.sqrt(tokens / 2 + _REPEAT_VARIANCE * shared))


@lru_cache(maxsize=32_768)
def _measure(word: str) -> tuple[int, int]:
    """Return a word's tokens, and the number of its letters whose count is in doubt."""
    tokens = len(_TOKEN.findall(word)) + len(_RARE.findall(word))
    return tokens, sum(map(len, _LONG_WORD.findall(word)))


def _more_if_foreign(line: str) -> float:
    """Return the further tokens that a line takes, as far as its words may not be English."""
    if len(words := _LOWER_CASE_WORD.findall(line)) < 2:  # One may be a relation's name.
        return 0.0
    english = sum(map(_ENGLISH.__contains__, line.split()))
    foreign = len(words) - 1 - _WORDS_FOR_EACH_ENGLISH * english
    if foreign <= 0:
        return 0.0
    more = sum(max(0, (len(word) - 1) / _FOREIGN_LETTERS - _measure(word)[0]) for word in words)
    return more * foreign / len(words)


def token_counter(tokenizer: Path | None) -> TokenCounter:
    """Return a counter that uses a Hugging Face `tokenizer.json`, or else `count_tokens`."""
    if tokenizer is None:
        return count_tokens
    file = tokenizer / "tokenizer.json" if tokenizer.is_dir() else tokenizer
    if not file.is_file():
        raise UserError(f"The tokenizer file {file} does not exist.")
    return _counter_of(file, file.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _counter_of(file: Path, _modified: int) -> TokenCounter:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise UserError("Counting with `tokenizer` needs: pip install tokenizers") from None
    try:
        loaded = Tokenizer.from_file(str(file))
    except Exception as error:  # The library raises no narrower kind.
        raise UserError(f"{file} is not a tokenizer.json of Hugging Face: {error}") from None
    loaded.no_truncation()
    loaded.no_padding()
    return lambda text: len(loaded.encode(text, add_special_tokens=False))
