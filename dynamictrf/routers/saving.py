"""Loading a saved router of any kind."""

from pathlib import Path

from dynamictrf.errors import UserError, unknown
from dynamictrf.extras import require_extra
from dynamictrf.routers.base import Router
from dynamictrf.routers.kinds import KINDS
from dynamictrf.routers.lookup import LookupRouter
from dynamictrf.routers.manifest import read_manifest
from dynamictrf.routers.outcome import OutcomeRouter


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
