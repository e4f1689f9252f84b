"""The table of providers. It names their code, so that no SDK is imported to read it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    reasoner: str  # module:class, in dynamictrf.reasoners
    settings: tuple[str, ...]  # those it obeys, of the ones that not every provider does
    picture_tokens: int  # assumed until a reply shows them
    batches: str = ""  # module:class
    url: str = ""  # none where the model runs in this process
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""  # what would redirect the SDK
    paper_model: str = "GPT-4o"  # whose routes `ask` takes until a router is trained


PROVIDERS = {
    "openai": Provider(
        reasoner="openai:OpenAIReasoner",
        batches="openai:OpenAIBatches",
        settings=("base_url", "batch", "image_detail", "max_tokens_field"),
        picture_tokens=765,
        url="https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        url_variable="OPENAI_BASE_URL",
    ),
    "gemini": Provider(
        reasoner="gemini:GeminiReasoner",
        batches="gemini:GeminiBatches",
        settings=("base_url", "batch"),
        picture_tokens=1120,
        url="https://generativelanguage.googleapis.com",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        url_variable="GOOGLE_GEMINI_BASE_URL",
        paper_model="Gemini 2.5 Pro",
    ),
    "local": Provider(reasoner="local:LocalReasoner", settings=("adapter",), picture_tokens=64),
}
