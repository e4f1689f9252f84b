"""Working out what token counts leave out: the share of thinking, and a prompt that was cut."""

import re

from dynamictrf.tokens import count_tokens

_PIECE = re.compile(r"[^\W\d]+|\d{1,3}|[^\w\s]+| (?=\d)")
_PIECES_PER_TOKEN = 1.3  # It is near 0.9 for a whole prompt, and a cut at least doubles it.
_SMALLEST_CUT = 512


def count_pieces(text: str) -> int:
    """Count a text's words, numbers and signs, which is roughly its number of tokens."""
    return len(_PIECE.findall(text))


def fewest_tokens(text: str) -> int:
    """Count the pieces but for spaces, which some tokenizers join to the digits after them."""
    return sum(piece != " " for piece in _PIECE.findall(text))


def split_thinking(content: str) -> tuple[str, str]:
    """Split a reply into its opening thought and the rest. The template may have opened the tag."""
    thought, end, rest = content.partition("</think>")
    if thought.lstrip().startswith("<think>") or (end and "<think>" not in thought):
        return thought + end, rest.lstrip()
    return "", content


def thinking_share(written: int, thought: str, text: str) -> int:
    """Estimate by length how many of the `written` tokens were the thought, and not the text."""
    if not thought:
        return 0
    return min(round(written * len(thought) / (len(thought) + len(text))), written - bool(text))


def left_by_cut(context: int) -> tuple[int, ...]:
    """Return the lengths that Ollama may cut a prompt to: half its context, or all of it."""
    return context // 2 + 2, context // 2 + 3, context


def too_few_for(text: str, input_tokens: int) -> bool:
    """Return whether a server's count is too low for the whole of a long text.

    Long numbers, names and Chinese have few pieces, so under half a high estimate is too low too.
    """
    return input_tokens >= _SMALLEST_CUT and (
        count_pieces(text) > _PIECES_PER_TOKEN * input_tokens
        or count_tokens(text) > 2 * input_tokens
    )


def prompt_was_cut(text: str, input_tokens: int) -> bool:
    """Return whether the count is too low for the text, and is what a round context leaves."""
    contexts = (2 * input_tokens - 4, 2 * input_tokens - 6, input_tokens)
    is_round = any(context % 1024 == 0 or context % 1000 == 0 for context in contexts)
    return is_round and too_few_for(text, input_tokens)
