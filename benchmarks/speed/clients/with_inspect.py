from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from workload import WORK


def sample(prompt):
    content = prompt["text"]
    if prompt["picture"]:
        content = [ContentImage(image=prompt["picture"], detail="high"), ContentText(text=content)]
    return Sample(input=[ChatMessageUser(content=content)])


(log,) = inspect_ai.eval(
    inspect_ai.Task(dataset=[sample(prompt) for prompt in WORK["prompts"]], epochs=WORK["k"]),
    model=f"openai-api/loopback/{WORK['model']}",
    model_base_url=WORK["url"],
    model_args={"api_key": "no-key"},
    max_tokens=WORK["max_tokens"],
    max_connections=WORK["in_flight"],
    display="none",
    log_dir=str(Path.home() / "logs"),
)
if log.status != "success":
    raise SystemExit(log.error.message)
