from importlib.resources import files

import pytest

from dynamictrf.errors import UserError
from dynamictrf.trfs.prompts import Presenter
from tests.support.shown_questions import QUESTIONS

GERMAN = """
[undirected]
intro = "Ein Graph hat {nodes} Knoten."
set_edge = "{{{u}, {v}}}"

[question]
cycle = "Enthält er einen Kreis?"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_users_keys_replace_ours_and_the_rest_stay(tmp_path, encoding):
    path = tmp_path / "german.toml"
    path.write_text(GERMAN, encoding=encoding, newline="\r\n")
    assert Presenter(wording_file=path).prompt(QUESTIONS["cycle"], "set").text == (
        "Ein Graph hat 5 Knoten. Each pair (i, j) is an edge between nodes i and j: "
        "{2, 0}, {0, 1}, {1, 2}, {3, 2}\n"
        "Enthält er einen Kreis?\n"
        "Put your answer in tags: <answer>Yes</answer> or <answer>No</answer>."
    )
    assert "Knoten" not in Presenter().prompt(QUESTIONS["cycle"], "set").text


def test_a_copy_of_our_file_is_accepted_and_changes_nothing():
    copied = Presenter(wording_file=files("dynamictrf.trfs") / "wording_1.toml")
    for question in QUESTIONS.values():
        assert copied.prompt(question, "dot+list") == Presenter().prompt(question, "dot+list")


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ('[questions]\ncycle = "?"', "Did you mean 'question'?"),
        ('[question]\ncycles = "?"', "Did you mean 'cycle'?"),
        ('question = "?"', "must be a table"),
        ("[question]\ncycle = 3", "must be text in quotes, not 3"),
        ('[question]\ncycle = "{nodes}?"', "has {nodes}, but takes no placeholder"),
        ('[question]\nconnectivity = "{source}?"', "lacks {target}"),
        ('[question]\ncycle = "a } b"', "unmatched brace"),
        ('[flow]\nset_edge = "{u} {v} {w:d}"', "has {w:d}, but takes {u}, {v}, {w}"),
        ('[flow]\nset_edge = "{u.real} {v} {w}"', "has {u.real}"),
        ('[flow]\nintro = "{hosts}"', "takes {last}, {nodes}"),
        ('[flow]\nintro = "{}"', "has {}"),
        ("[question]\ncycle = ?", "line 2"),
        ("", "no wording"),
    ],
)
def test_a_bad_file_is_refused_before_any_prompt_is_built(tmp_path, text, hint):
    path = tmp_path / "mine.toml"
    path.write_text(text)
    with pytest.raises(UserError) as refused:
        Presenter(wording_file=path)
    assert "mine.toml" in str(refused.value)
    assert hint in str(refused.value)
