import pytest

from dynamictrf.errors import UserError
from dynamictrf.readers.text import decode

MARKED = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
UNMARKED = ["utf-16-le", "utf-16-be"]


@pytest.mark.parametrize("text", ["a,é\n", "Ñ,ü", "café,b", "„Fuß“,€4\n", "Ærø,Århus\n", ""])
@pytest.mark.parametrize("encoding", [*MARKED, "cp1252"])
def test_a_short_western_text_is_never_taken_for_another_script(text, encoding):
    assert decode(text.encode(encoding), "t") == text


@pytest.mark.parametrize("text", ["1 2\n2 3\n", "東京,大阪\n", "Москва,Киев,4\n"])
@pytest.mark.parametrize("encoding", MARKED + UNMARKED)
def test_unicode_is_read_with_or_without_its_mark(text, encoding):
    assert decode(text.encode(encoding), "t") == text


@pytest.mark.parametrize("first", ["utf-8", "utf-8-sig"])
def test_rows_added_in_another_encoding_are_kept(first):
    text = "Zürich,Bern\n" * 30_000
    assert decode(text.encode(first) + "Genève".encode("cp1252"), "t") == f"{text}Genève"


def test_padding_is_dropped_and_damage_is_named():
    assert decode(b"a,b\n" + bytes(60), "t") == "a,b\n"
    with pytest.raises(UserError, match="damaged UTF-16"):
        decode("Köln,Bonn\n".encode("utf-16")[:-1], "t")
