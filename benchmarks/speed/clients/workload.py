"""What every client sends. The clients run as scripts, some in a peer's environment."""

import asyncio
import base64
import json
import sys
from pathlib import Path

WORK = json.loads(Path(sys.argv[1]).read_text())


def data_url(path):
    return "data:image/png;base64," + base64.b64encode(Path(path).read_bytes()).decode()


def request(prompt):
    content = prompt["text"]
    if prompt["picture"]:
        picture = {"url": data_url(prompt["picture"]), "detail": "high"}
        content = [{"type": "image_url", "image_url": picture}, {"type": "text", "text": content}]
    messages = [{"role": "user", "content": content}]
    return {"model": WORK["model"], "messages": messages, "max_tokens": WORK["max_tokens"]}


async def send_all(send):
    """The bare loop: no cache, no retries, and the replies are thrown away."""
    requests = [request(prompt) for prompt in WORK["prompts"]]
    calls = (body for body in requests for _ in range(WORK["k"]))

    async def work():
        for body in calls:
            await send(body)

    await asyncio.gather(*(work() for _ in range(WORK["in_flight"])))
