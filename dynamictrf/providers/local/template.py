"""A model's chat template, and the form of message that it takes, found without transformers.

The form is part of the cache key, which must not wait for torch to load.
"""

import json
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dynamictrf.errors import UserError

Form = Literal["parts", "string"]

# Printing a list of parts escapes the line break.
_TRIAL = "First line.\nSecond line."
_GENERATION_TAG = re.compile(r"\{%[-+]?\s*(end)?generation\s*[-+]?%\}")


@dataclass(frozen=True)
class Template:
    """A chat template, and whether it takes a message as a string or as a list of parts."""

    file: str
    source: str
    multimodal: bool
    overlooked: bool  # transformers does not look in this file for this kind of model
    variables: dict[str, Any]
    _forms: dict[bool, Form | None] = field(default_factory=dict)

    @property
    def usual_form(self) -> Form:
        return "parts" if self.multimodal else "string"

    @property
    def departure(self) -> str | None:
        """How prompts differ from transformers' default ones, if they do. For the cache key."""
        text = self._form(with_picture=False)
        picture = (self.multimodal and self._form(with_picture=True)) or text
        usual = text == picture == self.usual_form and not self.overlooked
        return None if usual else f"{text}, {picture}"

    def form(self, with_picture: bool) -> Form:
        """Return the form of message that works, or raise `UserError` if neither does."""
        if form := self._form(with_picture):
            return form
        raise UserError(
            f"The chat template in {self.file} cannot be used: it "
            f"{self._fault(self.usual_form, with_picture)}.\n"
            "Copy the model to a folder, and correct that template."
        )

    def _form(self, with_picture: bool) -> Form | None:
        if with_picture not in self._forms:
            forms: tuple[Form, ...] = (self.usual_form, "string" if self.multimodal else "parts")
            fitting = (form for form in forms if not self._fault(form, with_picture))
            self._forms[with_picture] = next(fitting, None)
        return self._forms[with_picture]

    def _fault(self, form: Form, with_picture: bool) -> str | None:
        """Render a trial message in this form, and say what is wrong with the result."""
        try:
            plain = self._render(conversation(form, _TRIAL, None))
            shown = self._render(conversation(form, _TRIAL, "<image>")) if with_picture else plain
        except Exception as error:  # A template is a program, and can raise anything.
            return f"fails with {type(error).__name__}: {error}"
        if _TRIAL not in shown:
            return "leaves out the question, or changes it"
        return "leaves out the picture" if with_picture and shown == plain else None

    def _render(self, messages: list[dict[str, Any]]) -> str:
        given = {"tools": None, "documents": None, "add_generation_prompt": True}
        return str(_compiled(self.source).render(given | self.variables, messages=messages))


def conversation(form: Form, text: str, picture: str | None) -> list[dict[str, Any]]:
    """Build the user's turn. `picture` is what stands for one in a string."""
    if form == "string":
        return [{"role": "user", "content": text if picture is None else f"{picture}\n{text}"}]
    parts = [{"type": "image"}] * (picture is not None) + [{"type": "text", "text": text}]
    return [{"role": "user", "content": parts}]


@cache
def _compiled(source: str) -> Any:
    """Compile a template as transformers would, with stand-ins for the special tokens."""

    def raise_exception(message: str) -> None:
        raise ValueError(message)

    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = json.dumps
    jinja.globals |= {"raise_exception": raise_exception, "strftime_now": str}
    tree = jinja.parse(_GENERATION_TAG.sub("", source))
    names = meta.find_undeclared_variables(tree)
    return jinja.from_string(tree, {name: name for name in names if name.endswith("_token")})
