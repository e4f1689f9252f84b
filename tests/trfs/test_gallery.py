from benchmarks.gallery import DOCS, gallery
from dynamictrf.problems import PROBLEMS


def test_the_gallery_shows_todays_prompts():
    """Bring it up to date with `python -m benchmarks.gallery`, which also adds any new task."""
    saved = (DOCS / "gallery.md").read_text(encoding="utf-8")
    page, pictures = gallery([task for task in PROBLEMS if f"### `{task}`" in saved])
    assert saved == page
    assert {f"gallery/{file.name}" for file in (DOCS / "gallery").iterdir()} == set(pictures)
