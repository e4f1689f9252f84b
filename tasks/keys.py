"""API keys from Prefect Secret blocks. A key is loaded where it is used, and never passed on."""

from typing import cast

from prefect.blocks.system import Secret

from dynamictrf.errors import UserError
from dynamictrf.settings.model import Model


def block_key(model: Model) -> str | None:
    """None where the key comes from the environment."""
    if model.api_key_block is None:
        return None
    try:
        block = cast(Secret[str], Secret.load(model.api_key_block))
    except ValueError:
        raise UserError(
            f"The Prefect server has no Secret block named {model.api_key_block!r}. "
            "Create it under Blocks in the UI, or change model.api_key_block."
        ) from None
    return str(block.get())
