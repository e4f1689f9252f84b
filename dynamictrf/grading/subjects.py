"""The parser for each type of answer."""

from typing import Any

from dynamictrf.grading import forms
from dynamictrf.problems import answers, problem_of
from dynamictrf.question import Question

_THEY = r"(?:they|it|(?:the|this) (?:two )?(?:nodes|graph)|(?:nodes? )?\d++ and (?:node )?\d++)"


def parser_of(question: Question) -> forms.Form[Any]:
    problem = problem_of(question)
    form: Any = problem.form
    if type(form) is answers.YesNo and form.yes:
        are = f"{_THEY} (?:is|are)"
        yes = rf"{are} (?:indeed )?(?:{form.yes})(?: (?:connected )?(?:component|part|block))?"
        no = rf"{are}(?:(?: not|n't) (?:{form.yes})| (?:{form.no}))(?: (?:component|part|block)s?)?"
        loop = r"|(?:(?!not |never )[\w(),>-]++ ){1,24}?forms? a " + f"(?:{form.subject})"
        return forms.YesNo(form.subject, yes + loop, no)
    if type(form) is answers.Number and question.plugin:
        return forms.Number.asked(problem.wording.get("question", ""))
    if isinstance(form, answers.Number):
        counted = form.counted and f"(?:{form.counted})s?"
        return getattr(forms, type(form).__name__)(form.quantity, counted)  # type: ignore[no-any-return]
    parser: forms.Form[Any] = getattr(forms, type(form).__name__)(**vars(form))
    return parser
