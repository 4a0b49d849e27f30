"""One variable of each kind that a census must size, with the standard library alone. Prints their sizes."""
import array
import asyncio
import collections
import functools
import gc
import io
import json
import mmap
import os
import sys
import threading
import time

MIB = 1 << 20
SECRET = "sk-live-4f9a81c07be25d6338aa"


def block(mib):
    return b"x" * (mib * MIB)


class Trainer:
    def __init__(self):
        self.name, self._cache, self.predictions = "small", block(9), [block(1) for _ in range(20)]


class Slotted:
    __slots__ = ("payload",)


class Registry:
    seen = {block(1) + bytes([number]) for number in range(11)}


class Link:
    def __init__(self, rest):
        self.rest, self.payload = rest, bytes(8) + b"y" * 8000


class Cycle:
    def __init__(self):
        self.me, self.payload = [self], block(1)


@functools.lru_cache(maxsize=None)
def lookup(key):
    return block(1)


def remembering():
    events = [block(1) for _ in range(12)]
    return lambda: events


def suspended():
    rows = block(13)
    yield
    return rows


def looping():
    for _ in [block(1) for _ in range(6)]:
        yield


def fail():
    batch = block(14)
    raise ValueError(len(batch))


async def waiting():
    request = block(15)
    await asyncio.sleep(1e6)
    return request


def worker():
    scratch = block(16)
    started.set()
    time.sleep(1e6)  # WAITS
    return scratch


plain = block(8)
text = "\N{SNOWMAN}" * (5 * MIB)
mutable = bytearray(block(7))
numbers = array.array("d", [1.5]) * MIB
stream = io.BytesIO()
text_stream = io.StringIO()
for _ in range(17):
    stream.write(block(1))
text_stream.write("z" * 2 * MIB)
text_stream.seek(0)
text_stream.write("y")
mapped = mmap.mmap(-1, 64 * MIB)
mapped.write(block(18))
window = memoryview(block(19))[:4]
queue = collections.deque(float(number) for number in range(400_000))
ordered = collections.OrderedDict((number, block(1)) for number in range(21))
bound = functools.partial(print, block(22))
tokens = {SECRET: [block(1) for _ in range(23)]}
trainer = Trainer()
slotted = Slotted()
slotted.payload = block(6)
chain = functools.reduce(lambda rest, _: Link(rest), range(1000), None)
for number in range(10):
    lookup(number)
remember = remembering()
generator, loop_generator = suspended(), looping()
next(generator), next(loop_generator)
try:
    fail()
except ValueError as error:
    failure = error
loop = asyncio.new_event_loop()
task = loop.create_task(waiting())
loop.run_until_complete(asyncio.sleep(0))
started = threading.Event()
threading.Thread(target=worker, daemon=True).start()
started.wait()
gc.disable()
for _ in range(24):
    Cycle()

print("ready", os.getpid(), flush=True)
print(
    "sizes",
    json.dumps(
        {
            "plain": 8,
            "text": 10,
            "mutable": 7,
            "numbers": 8,
            "stream": 17,
            "text_stream": 8,
            "mapped": 18,
            "window": 19,
            "queue": 400_000 * ((sys.getsizeof(0.0) + 15) // 16 * 16 + 8.25) / MIB,
            "ordered": 21,
            "bound": 22,
            "tokens": 23,
            "trainer.predictions": 20,
            "trainer._cache": 9,
            "slotted.payload": 6,
            "Registry.seen": 11,
            "chain": 8.1e6 / MIB,
            "lookup": 10,
            "remember.<closure>.events": 12,
            "generator.<locals>.rows": 13,
            "loop_generator": 6,
            "failure": 14,
            "task": 15,
        }
    ),
    flush=True,
)
sys.stdin.readline()
