"""A test double of the few names of `torch` that tests/workloads/cuda_tensors.py uses.

Behind it is PyTorch's real CUDA caching allocator, on the double of libcudart.
The build installs it as torch.py.
"""
import ctypes
import types
from pathlib import Path

__version__ = "test double"
uint8 = "uint8"

_allocator = ctypes.CDLL(str(Path(__file__).parent.parent / "libtorch_allocator.so"))
_allocator.allocate.argtypes = ctypes.c_int, ctypes.c_size_t
_allocator.allocate.restype = ctypes.c_void_p
_allocator.release.argtypes = ctypes.c_void_p,
_allocator.allocated_bytes.restype = _allocator.reserved_bytes.restype = ctypes.c_int64
_device_count = _allocator.start()


class OutOfMemoryError(RuntimeError):
    pass


class Tensor:
    def __init__(self, address):
        self.address = address

    def __del__(self):
        _allocator.release(self.address)


def empty(size, dtype, device):
    address = _allocator.allocate(int(device.split(":")[1]), size)
    if not address:
        raise OutOfMemoryError("CUDA out of memory")
    return Tensor(address)


cuda = types.SimpleNamespace(
    device_count=lambda: _device_count, empty_cache=_allocator.empty_cache, OutOfMemoryError=OutOfMemoryError,
    memory_allocated=_allocator.allocated_bytes, memory_reserved=_allocator.reserved_bytes)
