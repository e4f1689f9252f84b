"""The one place that knows every provider. An SDK or torch is imported only once it is needed."""

from dynamictrf.errors import require_extra
from dynamictrf.reasoners.access import address, find_key
from dynamictrf.reasoners.base import BatchService, Reasoner
from dynamictrf.settings.model import Model


def open_reasoner(model: Model, api_key: str | None = None) -> Reasoner:
    """Call this on the event loop that will use the reasoner."""
    if model.provider == "openai":
        from dynamictrf.reasoners.openai import OpenAIReasoner

        return OpenAIReasoner(model, find_key(model, api_key))
    if model.provider == "gemini":
        from dynamictrf.reasoners.gemini import GeminiReasoner

        return GeminiReasoner(model, find_key(model, api_key))
    from dynamictrf.reasoners.local import LocalReasoner

    return LocalReasoner(model)


def open_batch_service(model: Model, api_key: str | None = None) -> BatchService:
    """Call this on the event loop that will use the service."""
    if model.provider == "openai":
        from dynamictrf.reasoners.openai_batch import OpenAIBatches

        return OpenAIBatches(model, find_key(model, api_key))
    from dynamictrf.reasoners.gemini_batch import GeminiBatches

    return GeminiBatches(model, find_key(model, api_key))


def check_model(model: Model, api_key: str | None = None) -> None:
    """Raise `UserError` if a key or an extra is missing. Uses no network."""
    if model.provider == "local":
        require_extra("torch", 'provider = "local"')
    else:
        find_key(model, api_key)


def model_identity(model: Model) -> dict[str, object]:
    """All that can change a reply. This is in every cache key, so a change here re-buys them."""
    identity: dict[str, object] = {
        "provider": model.provider,
        "name": model.name,
        "revision": model.revision,
        "temperature": model.temperature,
        "top_p": model.top_p,
        "max_tokens": model.max_tokens,
        "reasoning_effort": model.reasoning_effort,
        "image_detail": model.image_detail if model.provider == "openai" else None,
        "extra": model.extra or None,
    }
    if model.provider == "local":
        from dynamictrf.reasoners.local_files import local_identity

        identity |= local_identity(model)
    return {name: value for name, value in identity.items() if value is not None}


def endpoint(model: Model) -> str:
    return "local" if model.provider == "local" else address(model)
