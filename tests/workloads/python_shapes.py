"""Holds a container behind every kind of reference, and threads at known lines, then waits.
It prints what a reader from outside must find, one tab-separated record a line."""
import collections
import ctypes
import functools
import gc
import queue
import sys
import threading
import types


def say(*fields):
    print(*fields, sep="\t", flush=True)


def expect(name, container, item_types, kind=None):
    say("holder", name, kind or type(container).__name__, len(container), item_types)
    return container


class Sample:
    pass


class Registry:
    seen = expect("__main__.Registry.seen", {1.5, 2.5}, "float")


class Trainer:
    def __init__(self):
        self.epoch = 0
        self.stats = types.SimpleNamespace(losses=expect("__main__.trainer.stats.losses", [0.5] * 3, "float"))


class Slotted:
    __slots__ = ("first", "kept")


class Heir(Slotted):
    pass


class Pair(tuple):
    pass


def make_recorder(unused):
    events = expect("__main__.record.<closure>.events", [b"a", "b", b"c"], "bytes, str")
    return lambda: (unused, events)


def make_hidden():
    class Hidden:
        shared = expect("__main__.hidden.__class__.shared", [None], "NoneType")
    return Hidden()


def remember(item, limit=3, memo=expect("__main__.remember.<defaults>.memo", {1: "x"}, "str"), *,
             log=expect("__main__.remember.<defaults>.log", [1], "int")):
    pass


@functools.lru_cache(maxsize=None)
def lookup(key):
    return Sample()


@functools.lru_cache(maxsize=100)
def bounded(key):
    return [key]


def produce():
    backlog = expect("produce.<locals>.backlog", [(1, 2)], "tuple")
    yield len(backlog)


async def consume():
    inbox = expect("consume.<locals>.inbox", [2.5], "float")
    await types.coroutine(lambda: (yield))()
    return inbox


async def serve():
    await consume()


results = expect("__main__.results", [0] * 100_000 + [Sample() for _ in range(9)], "Sample")
by_id = expect("__main__.by_id", {n: str(n) for n in range(70_000)}, "str")
recent = expect("__main__.recent", collections.deque([1] * 200 + ["x"] * 131), "str")
recent[130] = expect("__main__.recent[130]", [1], "int")
ordered = expect("__main__.ordered", collections.OrderedDict(a=1.0), "float")
结果 = expect("__main__.结果", [1], "int")
config = {"runs": [None, expect("__main__.config['runs'][1]", [True], "bool")],
          -2**40: expect("__main__.config[<int>]", [1], "int")}
trainer, record, hidden, slotted, pair, materialised = (
    Trainer(), make_recorder(1), make_hidden(), Heir(), Pair((1, 2, 3)), Sample())
slotted.kept = expect("__main__.slotted.kept", [1, 2], "int")
pair.extra = expect("__main__.pair.extra", [1], "int")
materialised.items = expect("__main__.materialised.items", [1], "int")
vars(materialised)
local = threading.local()
local.cache = expect("__main__.local.cache", [1], "int")
callback = functools.partial(print, expect("__main__.callback.args[0]", [1], "int"))
append = expect("__main__.append", [1], "int").append
jobs = queue.Queue()
jobs.put("job")
expect("__main__.jobs.queue", jobs.queue, "str")
expect("__main__.lookup", [lookup(n) for n in range(5)], "Sample", "lru_cache")
expect("__main__.bounded", [bounded(n) for n in range(7)], "list", "lru_cache")
stream, server = produce(), serve()
next(stream)
server.send(None)


def here(lock):
    """Prints the stack of its caller, which must then block on `lock` in the same line."""
    frame = sys._getframe(1)
    say("thread", threading.get_ident())
    while frame:
        say("frame", frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    parked.release()
    return lock


class Model:
    def __init__(self, lock):
        if lock:
            here(lock).acquire()


def größe(lock):
    for argument in [None] * 100 + [lock]:  # enough calls for the interpreter to specialise
        Model(argument)
    yield


def worker(lock):
    seen = expect("worker.<locals>.seen", {"a", "b", "c"}, "str")
    shared = expect("worker.<locals>.shared", [1], "int")
    sorted([1], key=lambda _: (shared, list(größe(lock))))
    return seen


def recurse(depth, lock):
    return recurse(depth - 1, lock) if depth else here(lock).acquire()


def address_of(symbol):
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, symbol))


forever, parked = threading.Lock(), threading.Semaphore(0)
forever.acquire()
far = {"here": here}
exec(compile("def far(lock):\n  x = 1" + "\n" * 700 + "  here(lock).acquire()", "模型\udcff.py", "exec"), far)
sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
for target in worker, functools.partial(recurse, 200), far["far"]:
    threading.Thread(target=target, args=(forever,), daemon=True).start()
    parked.acquire()
gc.freeze()
say("ready", sys.version_info.minor, address_of("_PyRuntime"), address_of("PyCode_Type"))
sys.stdin.read()
