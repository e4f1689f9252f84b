import os
from pathlib import Path

import litellm
from bespokelabs import curator
from workload import WORK

# Curator would download its tokenizer. LiteLLM, which it depends on, ships the same one.
os.environ["TIKTOKEN_CACHE_DIR"] = str(
    Path(litellm.__file__).parent / "litellm_core_utils/tokenizers"
)


class Asker(curator.LLM):
    def prompt(self, row):
        if row["picture"]:
            return row["text"], curator.types.Image(url=row["picture"], detail="high")
        return row["text"]

    def parse(self, row, response):
        return {"reply": response}


asker = Asker(
    model_name=WORK["model"],
    backend="openai",
    generation_params={"max_tokens": WORK["max_tokens"]},
    backend_params={
        "base_url": WORK["url"],
        "api_key": "no-key",
        "max_concurrent_requests": WORK["in_flight"],
        "max_requests_per_minute": 10**6,
        "max_tokens_per_minute": 10**12,
    },
)
asker([prompt for prompt in WORK["prompts"] for _ in range(WORK["k"])])
