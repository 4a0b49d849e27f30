"""A chat back end keeps each conversation's history, and sweeps out those that have been idle for a while."""
import asyncio
import os
import random
import time
import uuid

IDLE_SECONDS = 3
conversations = {}


async def visitor():
    key = uuid.uuid4()
    conversations[key] = conversation = {"messages": [], "used": time.monotonic()}
    for turn in range(random.randrange(1, 5)):
        passages = [os.urandom(3000).hex() for _ in range(8)]
        conversation["messages"].append({"question": f"Question {turn}", "passages": passages})
        conversation["used"] = time.monotonic()
        await asyncio.sleep(0.2)


async def sweep():
    while True:
        await asyncio.sleep(2)
        oldest = time.monotonic() - IDLE_SECONDS
        for key in [key for key, conversation in conversations.items() if conversation["used"] < oldest]:
            del conversations[key]


async def main():
    async with asyncio.TaskGroup() as group:
        group.create_task(sweep())
        while True:
            group.create_task(visitor())
            await asyncio.sleep(0.03)


asyncio.run(main())
