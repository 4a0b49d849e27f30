"""Imports CuPy so that it calls the test double of libcudart.

The newest CuPy calls the runtime through cuda.bindings, which has the real one linked in. That one does not
start on the double of libcuda. Cython modules get each other's functions from a table, so this puts the
double's functions into the table before CuPy reads it. CuPy's own code is unchanged.
"""
import ctypes
import importlib.util


def redirect_runtime():
    from cuda.bindings import cyruntime

    double = ctypes.CDLL("libcudart.so.13")
    set_pointer = ctypes.pythonapi.PyCapsule_SetPointer
    set_pointer.argtypes = ctypes.py_object, ctypes.c_void_p
    for name, capsule in cyruntime.__pyx_capi__.items():
        if hasattr(double, name):
            set_pointer(capsule, getattr(double, name))


if importlib.util.find_spec("cuda"):
    redirect_runtime()
cupy = importlib.import_module("cupy")
