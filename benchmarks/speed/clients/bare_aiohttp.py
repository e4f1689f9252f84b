import asyncio

import aiohttp
from workload import WORK, send_all


async def main():
    async with aiohttp.ClientSession(raise_for_status=True) as session:

        async def send(body):
            async with session.post(f"{WORK['url']}/chat/completions", json=body) as response:
                await response.json()

        await send_all(send)


asyncio.run(main())
