"""The kinds of router, simplest first."""

from typing import TYPE_CHECKING

from dynamictrf.errors import UserError, unknown
from dynamictrf.extras import require_extra
from dynamictrf.gre import Outcomes
from dynamictrf.routers.base import Router
from dynamictrf.routers.labels import Examples
from dynamictrf.routers.lookup import LookupRouter
from dynamictrf.routers.outcome import OutcomeRouter
from dynamictrf.routers.split import asked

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
