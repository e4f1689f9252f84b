"""The table of providers. It names their code, so that no SDK is imported to read it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    """What the settings and the engine need to know about one provider."""

    reasoner: str  # module:class, in dynamictrf.providers
    settings: tuple[str, ...]  # the provider-specific settings that it takes
    picture_tokens: int  # what `estimate` assumes for a picture until one is measured
    most_picture_tokens: int = 2500  # the most that its own models count for a picture
    needs: tuple[str, ...] = ()  # settings that it cannot do without
    batches: str = ""  # module:class
    url: str = ""  # none where the model runs in this process
    key_variables: tuple[str, ...] = ()
    login_variable: str = ""  # names credentials that can stand in for a key
    url_variable: str = ""  # the environment variable that would redirect the SDK
    price_list: str = ""  # its id in genai-prices
    caches_on_request: bool = False  # whether it caches only the prompts that ask for it
    project_tiers: bool = False  # whether an account's settings can choose a dearer service tier
    paper_model: str = "GPT-4o"  # whose routes `ask` takes until a router is trained


_SAMPLING = ("temperature", "top_p")
_API = ("base_url", "stream")

PROVIDERS = {
    "openai": Provider(
        reasoner="openai.live:OpenAIReasoner",
        batches="openai.batches:OpenAIBatches",
        settings=(*_API, *_SAMPLING, "batch", "image_detail", "max_tokens_field"),
        picture_tokens=765,
        url="https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        url_variable="OPENAI_BASE_URL",
        price_list="openai",
        project_tiers=True,
    ),
    "gemini": Provider(
        reasoner="gemini.live:GeminiReasoner",
        batches="gemini.batches:GeminiBatches",
        settings=(*_API, *_SAMPLING, "batch"),
        picture_tokens=1120,
        url="https://generativelanguage.googleapis.com",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        url_variable="GOOGLE_GEMINI_BASE_URL",
        price_list="google",
        paper_model="Gemini 2.5 Pro",
    ),
    "vertex": Provider(
        reasoner="gemini.live:VertexReasoner",
        settings=(*_API, *_SAMPLING, "project", "location"),
        picture_tokens=1120,
        url="https://aiplatform.googleapis.com",
        key_variables=("GOOGLE_API_KEY",),
        login_variable="GOOGLE_APPLICATION_CREDENTIALS",
        url_variable="GOOGLE_VERTEX_BASE_URL",
        price_list="google",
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
        price_list="anthropic",
        caches_on_request=True,
    ),
    "local": Provider(
        reasoner="local:LocalReasoner", settings=(*_SAMPLING, "adapter"), picture_tokens=64
    ),
}
