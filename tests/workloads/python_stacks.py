"""Calls malloc from Python in many ways, one for each line of input. ctypes releases the GIL
for each call, and another thread is always ready to take it."""
import ctypes
import sys
import threading
import time

libc = ctypes.CDLL(None)
malloc = libc.malloc
COMPARE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
START = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)


def grab(size):
    malloc(size)  # GRAB


def compare(left, right):
    grab(100_001)  # COMPARE
    return 0


def callback():
    libc.qsort(ctypes.create_string_buffer(2), 2, 1, COMPARE(compare))  # QSORT


def 生成():
    yield
    grab(100_002)  # RESUMED
    yield


def generator():
    for _ in 生成():  # ITERATE
        pass


def thread():
    worker = threading.Thread(target=lambda: grab(100_003))  # THREAD
    worker.start()
    worker.join()


def run_native_thread(start, argument):
    handle = ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(handle), None, start, ctypes.c_void_p(argument))
    libc.pthread_join(handle, None)


def visitor():
    """A thread that gets a thread state only for the call."""
    run_native_thread(START(lambda _: grab(100_004)), 0)  # VISITOR


def stranger():
    """A thread that never runs Python."""
    run_native_thread(malloc, 100_005)  # STRANGER


def deep(depth=200):
    return deep(depth - 1) if depth else grab(100_006)


def generated(number):
    """Runs code that dies on return, and stays in it until the next line of input."""
    scope = {"grab": grab, "sys": sys}
    exec(compile(f"def made_{number}():\n"
                 f"    grab(20000{number})\n"
                 f"    print('done', id(sys._getframe().f_code), flush=True)\n"
                 f"    sys.stdin.readline()\n", f"<made {number}>", "exec"), scope)
    scope.pop(f"made_{number}")()


def take_the_gil():
    while True:
        time.sleep(0.001)


threading.Thread(target=take_the_gil, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    name, *arguments = line.split()
    globals()[name](*arguments)  # DISPATCH
    print("done", flush=True)
