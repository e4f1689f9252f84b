"""What a server's token counts leave unsaid: the share of thinking, and a prompt that was cut."""

import re

_PIECE = re.compile(r"[^\W\d]+|\d{1,3}|[^\w\s]+| (?=\d)")
_PIECES_PER_TOKEN = 1.3  # It is near 0.9 for a whole prompt, and a cut at least doubles it.
_SMALLEST_CUT = 512


def split_thinking(content: str) -> tuple[str, str]:
    """The thought that opens a reply, and the rest. A chat template may have opened its tag."""
    thought, end, rest = content.partition("</think>")
    if thought.lstrip().startswith("<think>") or (end and "<think>" not in thought):
        return thought + end, rest.lstrip()
    return "", content


def thinking_share(written: int, thought: str, text: str) -> int:
    """How many of the written tokens were thinking, where the server counts both as one."""
    if not thought:
        return 0
    return min(round(written * len(thought) / (len(thought) + len(text))), written - bool(text))


def left_by_cut(context: int) -> tuple[int, ...]:
    """The tokens that Ollama keeps of a long prompt: half its context, or all in old releases."""
    return context // 2 + 2, context // 2 + 3, context


def prompt_was_cut(text: str, input_tokens: int) -> bool:
    """Whether the count is what a cut to a round context leaves, and too low for the text."""
    contexts = (2 * input_tokens - 4, 2 * input_tokens - 6, input_tokens)
    return (
        input_tokens >= _SMALLEST_CUT
        and any(context % 1024 == 0 or context % 1000 == 0 for context in contexts)
        and len(_PIECE.findall(text)) > _PIECES_PER_TOKEN * input_tokens
    )
