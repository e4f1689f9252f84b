from benchmarks.gallery import DOCS, gallery


def test_the_gallery_shows_todays_prompts():
    """Bring it up to date with `python -m benchmarks.gallery`."""
    page, pictures = gallery()
    assert (DOCS / "gallery.md").read_text(encoding="utf-8") == page
    assert {f"gallery/{file.name}" for file in (DOCS / "gallery").iterdir()} == set(pictures)
