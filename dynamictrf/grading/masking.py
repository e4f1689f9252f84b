"""Replacing each name, date and amount in a reply by a placeholder such as ǂ3ǂ.

The rules of English then see neither the words nor the punctuation inside a name.
"""

import re
from collections.abc import Iterator
from functools import cache

from dynamictrf.grading.context import Context
from dynamictrf.grading.vocabulary import NameInReply
from dynamictrf.graph.names import STOP_WORDS, words
from dynamictrf.values import find_dates, in_digits, parse_amount

NAME = r"ǂ\d++ǂ"
_GRAMMAR = STOP_WORDS | frozenset(
    """
    according after again also although answer answers anyone based because been both
    but cannot data either else except everyone final first further given graph had
    hence here him hmm however indeed information instead into itself just know known
    let likely maybe more named names neither next nobody none nor nothing now ok okay
    only order other our overall perhaps provided question result said shown since sure then
    therefore those through thus too triples unknown via wait well would dr mr mrs ms
    prof""".split()  # noqa: SIM905
)
# "The Payments team" is Payments.
KINDS = frozenset(
    """team service node group department company entity city town village state country region
    island""".split()  # noqa: SIM905
)
_CAPITALISED = re.compile(r"(?<![\wǂ'\\])[^\W\d_a-z][\w'-]*+")
_TOKEN = re.compile(r"[^\s,;()\[\]*_`\"⟦⟧]++(?:,\d{3}[^\s,;()]*+)*+")
_LONGEST_AMOUNT = 8  # words
_JOINED = re.compile(r"\w(?:\\?_|-|\.)$")
_JOINS = re.compile(r"(?:\\?_|-|\.)[^\W_]")
_INSIDE_A_NAME = re.compile(r" (?:of(?: the)?|de|da|del|van|von|der|upon) ")
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:\n])[\W\d_]*$")
_STANDS_ALONE = re.compile(r"[\"'”*`\]⟧]|\.?$|\.\s|\n|[,;] (?!I )[^a-z]| (?:and|or|is|has|\w+s) ")


def is_ordinary(word: str, context: Context) -> bool:
    """Say whether a word is grammar, or the question's own, and so no part of an unknown name."""
    word = word.lower().removesuffix("'s")
    is_adverb = word.endswith(("ably", "ally", "ely", "tly", "rly", "nly")) and len(word) > 5
    return word in _GRAMMAR or word in KINDS or is_adverb or context.has_word(word)


def mentions(text: str, context: Context, *, ordered: bool) -> list[NameInReply]:
    """Return the names and values in a text, in order. They need not be in the graph."""
    known = [m for m in context.vocabulary.mentions(text) if _is_a_name(m, text, ordered=ordered)]
    # Of two that overlap the longer wins: "3 million" over the node 3, "Apollo 11" over 11.
    found: list[NameInReply] = []
    for mention in sorted(
        [*known, *_values(text, context, known)], key=lambda m: (m.start, -m.end)
    ):
        if not found or mention.start >= found[-1].end:
            found.append(mention)
    return _with_unknown_names(text, found, context)


def _is_a_name(mention: NameInReply, text: str, *, ordered: bool) -> bool:
    """Rule out part of "payments-db" or "the search lead", and "no" where a node is called No."""
    before, after = text[max(0, mention.start - 12) : mention.start], text[mention.end :][:20]
    if not ordered and (_JOINED.search(before) or _JOINS.match(after)):
        return False
    written = text[mention.start : mention.end]
    if not _GRAMMAR.issuperset(words(written)):
        noun = re.match(r" ([a-z]+[^\Ws])[.,]", after) if before.endswith("the ") else None
        return not (noun and written != mention.name and noun[1] not in KINDS | _GRAMMAR)
    if written != mention.name or (written.islower() and len(written) > 1):
        return before[-1:] in ('"', "'", "“", "*", "`") and after[:1] in ('"', "'", "”", "*", "`")
    is_capital_by_choice = (
        written != "I" and not written.islower() and not _OPENS_A_SENTENCE.search(before)
    )
    return is_capital_by_choice or bool(_STANDS_ALONE.match(after))


def _values(text: str, context: Context, names: list[NameInReply]) -> Iterator[NameInReply]:
    """Yield the dates and amounts, each as the graph spells it if the graph has it."""
    starts, look_up = {name.start for name in names}, cache(context.vocabulary.called)
    for start, end in (*find_dates(text), *_amounts(text)):
        said = text[start:end]
        called = look_up(said)
        # A small number that is no node is likelier a count or a step than the answer.
        is_small = re.fullmatch(r"\d{1,2}(?: [a-z]+)?", in_digits(said))
        if called or not is_small or not starts.isdisjoint(range(start, end)):
            yield NameInReply(called[0] if len(called) == 1 else said, start, end)


def _amounts(text: str) -> Iterator[tuple[int, int]]:
    """Yield the longest run of words that is an amount, from each word that can open one."""
    tokens, done = list(_TOKEN.finditer(text)), 0
    for first, token in enumerate(tokens):
        if token.start() < done or not re.match(
            r"[A-Z]{0,3}[^\w\s]{0,2}\d|[A-Z]{3}$|minus$", in_digits(token[0])
        ):
            continue
        longest = None
        for last in tokens[first : first + _LONGEST_AMOUNT]:
            said = text[token.start() : last.end()].rstrip(".!:")
            if last[0].lower() in _GRAMMAR or "\n" in said:
                break
            if parse_amount(said) and said.lower() != "one":
                longest = token.start(), token.start() + len(said)
        if longest:
            done = longest[1]
            yield longest


def _with_unknown_names(text: str, known: list[NameInReply], context: Context) -> list[NameInReply]:
    """Add each run of capitalised words. It swallows a name in it, as in "Global Payments"."""
    inside = {at for mention in known for at in range(mention.start, mention.end)}
    capitals = [
        NameInReply("", *word.span())
        for word in _CAPITALISED.finditer(text)
        if word[0][0].isupper() and inside.isdisjoint(range(*word.span()))
        if not is_ordinary(word[0], context)
        or f" {word[0]}" in context.text
        # "City" is part of "New York City", but only a label beside a name of the graph.
        or (word[0].lower() in KINDS and not (inside & _beside(word)))
    ]
    runs: list[NameInReply] = []
    for mention in sorted([*known, *capitals], key=lambda mention: mention.start):
        last = runs[-1] if runs else None
        gap = text[last.end : mention.start] if last else ""
        if last and not last.name and _INSIDE_A_NAME.fullmatch(gap) and not _opens(last, text):
            runs[-1] = NameInReply("", last.start, mention.end)
            continue
        if last and gap == " " and not (last.name and mention.name):
            other = last if last.name else mention
            if not other.name or text[other.start].isupper():
                runs[-1] = NameInReply("", last.start, mention.end)
                continue
        runs.append(mention)
    return [
        run if run.name else run._replace(name=text[run.start : run.end])
        for run in runs
        if run.name or text[run.start : run.end] == text.rstrip(".") or not _opens(run, text)
        if run.name or not _is_a_kind_or_relation(text[run.start : run.end].lower(), context)
    ]


def _is_a_kind_or_relation(said: str, context: Context) -> bool:
    return said in KINDS or any(said == relation for _, relation, _ in context.triples)


def _beside(word: re.Match[str]) -> set[int]:
    """Return the places where a name would stand in "Lyon City", "City Lyon" or "City of Lyon"."""
    return {word.start() - 2, word.end() + 1, word.end() + len(" of ")}


def _opens(run: NameInReply, text: str) -> bool:
    """Say whether a run is one word that opens a sentence, and so has a capital anyway."""
    before = text[max(0, run.start - 12) : run.start]
    return " " not in text[run.start : run.end] and bool(_OPENS_A_SENTENCE.search(before))
