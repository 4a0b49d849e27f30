"""Holds known amounts in whichever malloc is preloaded, frees some, and runs each line of its input."""
import ctypes
import io
import json
import sys
from array import array

MIB = 1 << 20
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = libc.malloc_usable_size.argtypes = [ctypes.c_void_p]


def allocate(size, mib):
    blocks = array("Q", bytes(8 * (mib * MIB // size)))
    for i in range(len(blocks)):
        blocks[i] = ctypes.memset(libc.malloc(size), 1, size)
        # The census must find no pointer to these blocks, or it would give them to the array.
        blocks[i] += 1
    return blocks


def free(blocks):
    for block in blocks:
        libc.free(block - 1)


def jemalloc_live_bytes():
    value, size = ctypes.c_size_t(1), ctypes.c_size_t(8)
    libc.mallctl(b"epoch", None, None, ctypes.byref(value), size)
    return None if libc.mallctl(b"stats.allocated", ctypes.byref(value), ctypes.byref(size), None, None) \
        else value.value


def tcmalloc_live_bytes():
    value = ctypes.c_size_t()
    libc.MallocExtension_GetNumericProperty(b"generic.current_allocated_bytes", ctypes.byref(value))
    return value.value


def live_bytes():
    if hasattr(libc, "mallctl"):
        return jemalloc_live_bytes()
    return tcmalloc_live_bytes() if hasattr(libc, "tc_malloc") else None


# Only a pointer in the C object leads to this buffer, of four bytes for each character.
stream = io.StringIO()
stream.seek(1)
stream.write("x" * (4 * MIB))
records = [bytes([i % 256]) * 991 for i in range(16 * 1024)]
small, medium, large = allocate(320, 20), allocate(4096, 64), allocate(MIB, 24)
dropped = allocate(MIB // 2, 96)
free(medium[::2])
free(dropped)
print("ready", flush=True)
for line in sys.stdin:
    exec(line)
    print("done", json.dumps(live_bytes()), flush=True)
