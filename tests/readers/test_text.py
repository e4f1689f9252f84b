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
def test_a_file_in_two_encodings_is_refused(first):
    data = ("Zürich,Bern\n" * 30_000).encode(first) + "Genève,Bern\n".encode("cp1252")
    with pytest.raises(UserError, match=r"Save .* as UTF-8"):
        decode(data, "t")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding):
    text = "a,b\n" * 100_000 + "Zürich,Bern\n"
    assert decode(text.encode(encoding), "t") == text


@pytest.mark.parametrize("saved_as", ["utf-8", "cp1251"])
def test_xml_is_read_as_it_declares_unless_an_editor_saved_it_as_utf_8(saved_as):
    text = '<?xml version="1.0" encoding="windows-1251"?><a id="Москва"/>'
    assert decode(text.encode(saved_as), "t") == text


def test_padding_is_dropped_and_damage_is_named():
    assert decode(b"a,b\n" + bytes(60), "t") == "a,b\n"
    with pytest.raises(UserError, match="damaged UTF-16"):
        decode("Köln,Bonn\n".encode("utf-16")[:-1], "t")
