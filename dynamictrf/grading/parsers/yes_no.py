"""Yes or no: the word itself in many languages, or an English statement of what was asked."""

import re
from collections.abc import Sequence

from dynamictrf.grading.clauses import ABSTAINS, NEGATION
from dynamictrf.grading.parsers.base import Parser, any_of
from dynamictrf.graph.names import words
from dynamictrf.graph.search import stems
from dynamictrf.problems.answers import YesNo

_YES = """
    yes true yeah yep ja jawohl oui sí si sì sim tak ano da igen kyllä evet ya ndiyo
    có vrai wahr verdadero verdadeiro vero да так ναι نعم بله כן हाँ हां হ্যাঁ ใช่ 是
    是的 对 對 有 存在 はい 예 네 áno taip jah jā haan"""
_NO = """
    no false nope nein non não nao nee nej nei nie ne nu nem ei hayır tidak hapana
    không faux falsch falso нет ні не όχι لا خیر نه לא नहीं না ไม่ ไม่ใช่ 否 不 不是 没有
    沒有 不存在 いいえ 아니요 아니오 nē nahi nahin"""
VERDICTS = dict.fromkeys(_YES.split(), "yes") | dict.fromkeys(_NO.split(), "no")
_LETTERS = {"y": "yes", "n": "no"}  # only as the whole answer

_RIVAL = r"(?:/|,? (?:or|and|oder|ou|o|или) |或|, (?:wait|actually),? )"
# The "no" of "no other way" is not a verdict.
_WORD = (
    rf"(yes\b|(?:{'|'.join(sorted(VERDICTS, key=len, reverse=True))})"
    rf"(?= ?(?:[^\w\s'-]|-(?!\w)|\n|$)|{_RIVAL}| (?:nor|yes|no|as|there|it|they|the|this)\b))"
)
_OPENER = (
    r"\W*+(?:(?:a:|so|thus|hence|therefore|actually|wait|overall|consequently|indeed|clearly"
    r"|(?:in )?(?:conclusion|summary|short)|(?:verdict|result|output|response)(?::| is)"
    r"|i(?: would|'d)? (?:say|think|believe)"
    r"|(?:(?:after|from|by)(?: [a-z]++){1,4}? )?(?:we|i) (?:can )?(?:conclude|see|find)(?: that)?"
    r"|(?:(?:this|that|which) (?:means|shows)|meaning)(?: that)?)\W++)*+"
)
_LEADING = re.compile(rf"{_OPENER}{_WORD}(?:{_RIVAL}{_WORD})?")
_TRAILING = re.compile(rf"(?:: ?| - |-> ?| (?:ist|lautet|est|es|è|é) ){_WORD}[.!。]?$")
_OF_A_STEP = re.compile(r"\n|\d ?(?::|-) |\b(?:visited|seen|step)\b")
# An opening yes or no that is about the conversation, as in "Yes, I can help with that".
_COURTESY = re.compile(
    r"(?i)\A\W*+(?:yes|no)\W++(?=(?:(?:i|we|you)(?: (?:can|will|would|do|am)|'\w++)?|let me"
    r"|let's|(?:that|this|it)(?: is|'s) a)?(?: ?(?:certainly|be|happy to|glad to|need to))*+ ?"
    r"(?:help|assist|answer|solve|check|try|use [^.]* to (?:find|check|determine)|understand"
    r"|sorry|apologi[sz]e|\w++ question|(?:can ?not|can't) (?:see|view|read) the"
    r" (?:picture|image|graph))\b[^.\d\n]*+(?!\d))"
)
_LAST_WORD = re.compile(r"\b(yes|no|true|false)[.!]?$")

_NODES = (
    r"(?:(?:the |these |those )?(?:two )?(?:nodes? |vertex |vertices )?(?:\d++|them|nodes|two)"
    r"(?: (?:and|to|with) (?:node |vertex )?\d++)?)"
)
_JOINS = r"(?:that )?(?:between|from|join(?:s|ing)|connect(?:s|ing)|link(?:s|ing)|leads from)"
_WHERE = rf"(?: present| in (?:the|this)(?: \w++)? graph| {_JOINS} {_NODES}){{0,3}}"
_GRAPH = r"(?:(?:the|this)(?: \w++)? graph|it)"
_ADVERB = re.compile(
    r" (?:indeed|clearly|definitely|therefore|thus|(?:most |very )?likely|probably)"
)
_AUXILIARIES = frozenset({"do", "does", "did", "is", "are", "was", "were"})
_EXAMPLE = r"|,? (?:via|through|namely|such as|formed by|involving)\b|,? [(\[]?\d++ ?[-,]"


class YesNoParser(Parser):
    def __init__(self, form: YesNo) -> None:
        thing, are = any_of(form.subject), rf"(?:they|{_GRAPH}|{_NODES}) (?:is|are)"
        is_so, is_not = (
            rf"(?:{words or '(?!)'})(?: (?:connected )?(?:component|part|block)s?)?"
            for words in (form.yes, form.no)
        )
        yes = (
            rf"(?:there (?:is|exists|does exist|must be)|{_GRAPH} (?:has|contains|does have"
            rf"|does contain)|(?:(?!not |never )[\w(),>-]++ ){{1,24}}?forms?) (?:an?|at least one)"
            rf" {thing}|an? {thing}(?:{_WHERE} (?:exists|does exist)| {_JOINS} {_NODES})"
            rf"|{are} {is_so}"
        )
        no = (
            rf"(?:there (?:is|are|exists|can be)|{_GRAPH} (?:has|contains)) no {thing}"
            rf"|(?:there (?:is|are|does)|{_GRAPH} does)(?: not|n't)(?: have| contain| exist)?"
            rf" (?:an?|any) {thing}|no (?:such )?{thing}{_WHERE}(?: exists?| (?:is|are) present)?"
            rf"|an? {thing}{_WHERE} does(?: not|n't) exist|{are}(?:(?: not|n't) {is_so}| {is_not})"
        )
        # Whole clauses only: "there is no path of one step" settles nothing.
        ends = r"[.!]?$|[.:]\s|,? as\b"
        self._statements = {
            "yes": re.compile(f"{_OPENER}(?:{yes}){_WHERE}(?:{ends}{_EXAMPLE})"),
            "no": re.compile(f"{_OPENER}(?:{no}){_WHERE}(?:{ends})"),
        }
        self._restated = re.compile(rf"^[^?]*\b{thing if form.subject else ''}[^?]*\? ")

    def bare(self, text: str) -> list[str]:
        word = text.lower().rstrip(".!。")
        verdict = VERDICTS.get(word) or _LETTERS.get(word)
        return [verdict] if verdict else []

    def prepare(self, text: str) -> str:
        return _COURTESY.sub("", text)

    def tidy(self, sentence: str) -> str:
        """Drop the question, where the reply repeats it before its answer."""
        return self._restated.sub("", sentence) if "? " in sentence else sentence

    def read(self, clauses: Sequence[str], *, marked: bool) -> list[str]:
        """Read every clause. In "No, I cannot tell", the first word is no verdict."""
        excuse = clauses[1] if len(clauses) > 1 and clauses[0] == "no" else ""
        is_refusal = excuse.startswith("i ") and ABSTAINS.search(excuse)
        return [] if is_refusal else super().read(clauses, marked=marked)

    def rivals(self, answer: str, clauses: Sequence[str]) -> list[str]:
        return [verdict for clause in clauses for verdict in self._stated(clause)]

    def in_clause(self, clause: str, *, marked: bool) -> list[str]:
        return [VERDICTS[word] for word in _words(clause, marked)] + self._stated(clause)

    def _stated(self, clause: str) -> list[str]:
        """Read a clause that affirms or denies what was asked about the question's nodes."""
        statement = _ADVERB.sub("", clause)
        if self.nodes and " graph is " in statement:
            return []
        return [
            verdict
            for verdict, said in self._statements.items()
            if (found := said.match(statement))
            and not (self.nodes and self.is_about_other_nodes(found[0]))
        ]


class OwnYesNoParser(YesNoParser):
    """For an own question, whose words in the same order make a statement of its answer."""

    def __init__(self, question: str) -> None:
        super().__init__(YesNo())
        self._asked = _gist(question)

    def _stated(self, clause: str) -> list[str]:
        statement = clause.rpartition(", ")[2]
        affirmed, denials = re.subn(r"\bnot\b|n't", "", statement)
        if statement.partition(" ")[0] in _AUXILIARIES or _gist(affirmed) != self._asked:
            return super()._stated(clause)
        return ["no" if denials else "yes"]


def _gist(text: str) -> list[str]:
    return stems(word for word in words(text) if word not in _AUXILIARIES | {"the"})


def _words(clause: str, marked: bool) -> list[str]:
    if found := _LEADING.match(clause):
        return [word for word in found.groups() if word]
    last = _LAST_WORD.search(clause) if marked and len(clause) < 80 else None
    found = last or (None if _OF_A_STEP.search(clause) else _TRAILING.search(clause))
    is_denied = found and last and NEGATION.search(clause, 0, found.start())
    return [found[1]] if found and not is_denied else []
