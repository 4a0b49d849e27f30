"""The fixes of advised.py, which runs this text. With them in it, it would seem to empty its holders."""
import collections
import traceback

import __main__ as job

recent = collections.deque(maxlen=10)
bounded_render = job.functools.lru_cache(maxsize=10)(job.render.__wrapped__)
size_of = job.functools.lru_cache(maxsize=10_000)(lambda length: length)


def fix_list():
    recent.append(job.payload())


def fix_dict():
    job.leak_dict()
    job.sessions.popitem()


def fix_set():
    item = job.payload()
    job.seen.add(item)
    job.seen.discard(item)


def fix_cache():
    bounded_render(next(job.numbers))


def fix_method_cache():
    size_of(len(job.Reader().data))


def fix_finalizer():
    reader = job.Reader()
    job.weakref.finalize(reader, len, reader.data)


def fix_loggers():
    job.logging.LoggerAdapter(job.logging.getLogger("job"), {"context": job.payload()})


def fix_executor():
    job.executor.submit(len, job.payload()).result()


def fix_timers():
    job.loop.call_later(3600, len, job.payload()).cancel()


def fix_mock():
    job.leak_mock()
    job.client.reset_mock()


def fix_stream():
    job.leak_stream()
    job.stream.seek(0)
    job.stream.truncate()


def fix_shelf():
    job.leak_shelf()
    job.shelf.close()
    job.shelf = job.shelve.Shelf({}, writeback=True)


def fix_exceptions():
    try:
        job.fail(job.payload())
    except ValueError:
        job.failures.append(traceback.format_exc())


def fix_cycles():
    reader = job.Reader()
    reader.itself = job.weakref.ref(reader)


def fix_some_requests():
    job.leak_some_requests()
    job.requests.clear()


def fix_items():
    job.leak_items()
    job.recordings[:] = [bytearray() for _ in job.recordings]


def fix_state():
    with job.torch.no_grad():
        job.leak_state()


def fix_views():
    job.heads.append(job.numpy.ones(job.STEP_BYTES, job.numpy.uint8)[:4].copy())


def fix_frame():
    job.leak_frame()
    job.frame = job.frame.tail(100).copy()


def fix_hooks():
    job.layer.register_forward_hook(job.functools.partial(lambda data, *_: None, job.payload())).remove()


def fix_graphs():
    job.losses.append(job.layer(job.torch.ones(job.STEP_BYTES // 16, 4)).sum().item())


job.sys.argv.append("fixed")
before_bytes = job.resident_bytes()
for _ in range(job.STEPS):
    globals()[f"fix_{job.name}"]()
print("done", (job.resident_bytes() - before_bytes) / (job.STEPS * job.STEP_BYTES), flush=True)
job.os._exit(0)
