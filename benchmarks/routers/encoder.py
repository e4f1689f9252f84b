"""The real encoder, as small as the comparison allows. Its choices are kept between runs."""

import json
from collections.abc import Sequence
from pathlib import Path

from dynamictrf.digest import digest
from dynamictrf.gre import Outcomes
from dynamictrf.question import Question
from dynamictrf.routers.base import choose
from dynamictrf.routers.training import train_routers
from dynamictrf.settings.router import PAPER_ALPHA, RouterSettings

ENCODER = {"encoder": "sentence-transformers/all-MiniLM-L6-v2", "max_length": 64, "epochs": 3}


def encoder_choices(
    probe: Outcomes, questions: Sequence[Question], cache: Path, train: bool
) -> list[str] | None:
    """None if the cache has no run on exactly this data, and `train` is false."""
    key = digest(
        {
            "probe": [probe.accuracy.round(6).to_csv(), probe.tokens.round(3).to_csv()],
            "questions": [question.id for question in questions],
            "settings": ENCODER,
        }
    )
    saved = cache / f"encoder-{key}.json"
    if not saved.exists() and train:
        settings = RouterSettings(alpha=PAPER_ALPHA, kind="encoder", **ENCODER)
        router = train_routers(probe, settings, checkpoints=cache / key).routers["encoder"]
        saved.write_text(json.dumps(choose(router, questions)))
    return json.loads(saved.read_text()) if saved.exists() else None
