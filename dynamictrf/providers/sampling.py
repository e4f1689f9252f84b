"""Keeping a prompt's k samples from being one sample.

Some checkpoints, such as Qwen2-VL's and Qwen2.5-VL's, ship sampling defaults that leave only the
likeliest token. Accuracy over k samples is then 0 or 1, at k times the work.
"""

from weakref import WeakKeyDictionary

from dynamictrf.console import notice
from dynamictrf.providers.base import Message, Reply

NEUTRAL = {"temperature": 1.0, "top_p": 1.0, "top_k": -1}
_LEAST = {"temperature": 0.5, "top_p": 0.8, "top_k": 10}
_LONG_REPLY_TOKENS = 50  # Shorter replies often match by chance.
_ENOUGH_REPEATS = 20


def too_narrow(name: str, default: object) -> bool:
    """Return whether a model's default for this sampling setting leaves too little to chance."""
    if not isinstance(default, int | float) or (name == "top_k" and default <= 0):
        return False
    return round(default, 4) < _LEAST[name]  # llama.cpp gives its numbers in single precision.


class RepeatWatch:
    """Tells the user, once, if a server with unknown defaults keeps repeating its replies."""

    def __init__(self) -> None:
        self._first: WeakKeyDictionary[Message, str] = WeakKeyDictionary()
        self._repeats = 0
        self._decided = False

    def add(self, message: Message, reply: Reply) -> None:
        if self._decided or reply.output_tokens < _LONG_REPLY_TOKENS:
            return
        if message not in self._first:
            self._first[message] = reply.text
        elif self._first[message] != reply.text:
            self._decided = True
        else:
            self._repeats += 1
            self._decided = self._repeats == _ENOUGH_REPEATS
            if self._decided:
                notice(
                    "The server gives every sample of a prompt the same reply. Set "
                    "model.temperature, model.top_p = 1 and the server's top_k, or probe.k = 1."
                )
