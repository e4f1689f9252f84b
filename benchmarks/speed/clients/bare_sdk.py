import asyncio

from openai import AsyncOpenAI, DefaultAioHttpClient
from workload import WORK, send_all


async def main():
    async with AsyncOpenAI(
        api_key="no-key", base_url=WORK["url"], max_retries=0, http_client=DefaultAioHttpClient()
    ) as client:
        await send_all(lambda body: client.chat.completions.create(**body))


asyncio.run(main())
