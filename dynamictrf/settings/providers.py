"""The table of providers. It names their code, so that no SDK is imported to read it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    reasoner: str  # module:class, in dynamictrf.providers
    settings: tuple[str, ...]  # those it obeys, of the ones that not every provider does
    picture_tokens: int  # assumed until a reply shows them
    most_picture_tokens: int = 2500  # the default of `max_image_tokens`
    needs: tuple[str, ...] = ()  # settings that it cannot do without
    batches: str = ""  # module:class
    url: str = ""  # none where the model runs in this process
    key_variables: tuple[str, ...] = ()
    login_variable: str = ""  # names credentials that can stand in for a key
    url_variable: str = ""  # what would redirect the SDK
    paper_model: str = "GPT-4o"  # whose routes `ask` takes until a router is trained


_SAMPLING = ("temperature", "top_p")
_API = ("base_url", "stream", "structured")

PROVIDERS = {
    "openai": Provider(
        reasoner="openai.live:OpenAIReasoner",
        batches="openai.batches:OpenAIBatches",
        settings=(*_API, *_SAMPLING, "batch", "image_detail", "max_tokens_field"),
        picture_tokens=765,
        url="https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        url_variable="OPENAI_BASE_URL",
    ),
    "gemini": Provider(
        reasoner="gemini:GeminiReasoner",
        batches="gemini:GeminiBatches",
        settings=(*_API, *_SAMPLING, "batch"),
        picture_tokens=1120,
        url="https://generativelanguage.googleapis.com",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        url_variable="GOOGLE_GEMINI_BASE_URL",
        paper_model="Gemini 2.5 Pro",
    ),
    "vertex": Provider(
        reasoner="gemini:VertexReasoner",
        settings=(*_API, *_SAMPLING, "project", "location"),
        picture_tokens=1120,
        url="https://aiplatform.googleapis.com",
        key_variables=("GOOGLE_API_KEY",),
        login_variable="GOOGLE_APPLICATION_CREDENTIALS",
        url_variable="GOOGLE_VERTEX_BASE_URL",
        paper_model="Gemini 2.5 Pro",
    ),
    "anthropic": Provider(
        reasoner="anthropic:AnthropicReasoner",
        batches="anthropic:AnthropicBatches",
        settings=(*_API, "batch"),
        needs=("max_tokens",),
        picture_tokens=800,
        most_picture_tokens=4784,
        url="https://api.anthropic.com",
        key_variables=("ANTHROPIC_API_KEY",),
        url_variable="ANTHROPIC_BASE_URL",
    ),
    "local": Provider(
        reasoner="local:LocalReasoner", settings=(*_SAMPLING, "adapter"), picture_tokens=64
    ),
}
