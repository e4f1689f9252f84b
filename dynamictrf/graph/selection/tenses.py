"""The tenses in an English question, to tell "Who owned it?" from "Who owns it?".

The two have the same stems, and a graph that answers one may say nothing of the other.
"""

from dynamictrf.graph.search import IRREGULAR_PASTS
from dynamictrf.graph.selection.features import Masked

PRESENT, PAST, FUTURE = "present", "past", "future"
_AUXILIARIES = {
    **dict.fromkeys(("am", "is", "are", "do", "does", "has", "have"), PRESENT),
    **dict.fromkeys(("was", "were", "did", "had", "been"), PAST),
    **dict.fromkeys(("will", "ll", "shall", "would"), FUTURE),
}
_BE = frozenset({"am", "is", "are", "was", "were", "be", "been"})
_RELATIVES = frozenset({"that", "which", "who", "whose", "what"})


def tenses(question: Masked) -> set[str]:
    """Return the tenses of a question's verbs. One that shows none is in the present."""
    said, found, passive = question.said, set(), False
    for word, stem, after in zip(said, question.stems, [*said[1:], ""], strict=True):
        inflected = word in IRREGULAR_PASTS or (word.endswith("ed") and word != stem)
        if word in _AUXILIARIES:
            found.add(_AUXILIARIES[word])
        elif inflected and not passive and after != "by":
            found.add(PAST)
        passive = word in _BE or (passive and word not in _RELATIVES)
    return found or {PRESENT}
