"""The kinds of router, simplest first, and loading a saved one."""

from pathlib import Path
from typing import TYPE_CHECKING

from dynamictrf.errors import UserError, require_extra, unknown
from dynamictrf.gre import Outcomes
from dynamictrf.routers.base import Router, read_manifest
from dynamictrf.routers.labels import Examples
from dynamictrf.routers.lookup import LookupRouter
from dynamictrf.routers.outcome import OutcomeRouter
from dynamictrf.routers.validation import asked

if TYPE_CHECKING:
    from dynamictrf.settings.router import RouterSettings


LIGHT_KINDS = ("lookup", "outcome")
KINDS = (*LIGHT_KINDS, "encoder")


def fit_router(kind: str, outcomes: Outcomes, settings: "RouterSettings") -> Router:
    """The light kinds learn from every question; the encoder holds out the validation graphs."""
    outcomes = require_replies(outcomes)
    match kind:
        case "lookup":
            return LookupRouter.fit(outcomes, settings)
        case "outcome":
            return OutcomeRouter.fit(outcomes, settings)
        case "encoder":
            require_extra("torch", "The encoder router")
            from dynamictrf.routers.encoder_training import train_encoder

            examples = Examples.of(outcomes, settings)
            if not examples.enough:
                raise UserError(f"The encoder has {examples.summary}. Probe more questions.")
            return train_encoder(examples, settings)
        case _:
            raise UserError(unknown("kind of router", kind, KINDS))


def require_replies(outcomes: Outcomes) -> Outcomes:
    outcomes = asked(outcomes)
    if not outcomes.questions:
        raise UserError("There are no replies to train a router on. Probe some questions first.")
    return outcomes


def load_router(folder: Path | str) -> Router:
    try:
        return _load(Path(folder))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"The router in {folder} is damaged ({type(error).__name__}: {error}).\n"
            "Copy it again, or train it again."
        ) from None


def _load(folder: Path) -> Router:
    fields = read_manifest(folder)
    match fields["kind"]:
        case "lookup":
            return LookupRouter.from_json(fields)
        case "outcome":
            return OutcomeRouter.from_json(fields)
        case "encoder":
            require_extra("torch", f"The encoder router in {folder}")
            from dynamictrf.routers.encoder import EncoderRouter

            return EncoderRouter.load(folder, fields)
        case other:
            raise UserError(f"{folder}: {unknown('kind of router', str(other), KINDS)}")
