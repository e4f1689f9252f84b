"""How small a gap an evaluation can detect, and how many more questions a gap needs.

To detect a gap is to get a 95% interval that leaves out zero, four times in five.
"""

from collections.abc import Sequence
from math import ceil, floor, log10, sqrt

from scipy.special import ndtri, stdtrit

from dynamictrf.evaluation.bootstrap import MIN_GRAPHS, TAIL, Estimate

POWER = 0.8
# Assumed of both sides before there is a reply: how often they are right, and how far two samples
# of one question agree. Sides that fail on the same questions are easier to tell apart.
ACCURACY, AGREEMENT = 0.7, 0.5


def detectable_gap(graphs: Sequence[int], k: int) -> float | None:
    """Return the gap in mean accuracy that tasks of so many graphs can detect, if any can."""
    if not (graphs := [count for count in graphs if count >= MIN_GRAPHS]):
        return None
    variance = 2 * ACCURACY * (1 - ACCURACY) * (AGREEMENT + (1 - AGREEMENT) / k)
    error = sqrt(sum(variance / count for count in graphs)) / len(graphs)
    freedom = sum(graphs) - len(graphs)
    return float((stdtrit(freedom, 1 - TAIL) + stdtrit(freedom, POWER)) * error)


def more_questions(found: Estimate, gap: float, questions: int) -> int:
    """Return about how many more questions detect `gap`, where `questions` gave this interval."""
    error = (found.high - found.low) / (2 * ndtri(1 - TAIL))
    needed = questions * ((ndtri(1 - TAIL) + ndtri(POWER)) * error / gap) ** 2
    more = max(needed - questions, MIN_GRAPHS)
    step: int = 10 ** (floor(log10(more)) - 1)
    return ceil(float(more) / step) * step
