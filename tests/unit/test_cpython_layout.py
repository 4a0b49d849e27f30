"""Our offsets for each CPython version, against that version's own headers."""
import re
import subprocess

import pytest

from support.environments import env_python
from support.harness import TESTS

ROOT = TESTS.parent


def at(struct, member):
    return f"offsetof({struct}, {member})"


def expected_fields(minor, free_threaded):
    def since(first, new, old="0"):
        return new if minor >= first else old

    def until(last, old):
        return old if minor <= last else "0"

    runtime, interpreter, thread = "_PyRuntimeState", "PyInterpreterState", "PyThreadState"
    frame = since(11, "_PyInterpreterFrame", "PyFrameObject")
    code, function = "PyCodeObject", "PyFunctionObject"
    counts = at("_PyThreadStateImpl", "refcounts")
    holder = at("struct _gil_runtime_state", "last_holder")
    return {
        "stack.minor": "PY_MINOR_VERSION",
        "stack.runtime_interpreters": at(runtime, "interpreters.head"),
        "stack.runtime_gil": until(11, at(runtime, "ceval.gil")),
        "stack.interpreter_next": at(interpreter, "next"),
        "stack.interpreter_threads": at(interpreter, since(11, "threads.head", "tstate_head")),
        "stack.interpreter_gil": since(12, at(interpreter, "ceval.gil")),
        "stack.gil_holder": holder,
        "stack.thread_next": at(thread, "next"),
        "stack.thread_interpreter": at(thread, "interp"),
        "stack.thread_frame": at(thread, since(13, "current_frame", since(11, "cframe", "frame"))),
        "stack.thread_pthread": at(thread, "thread_id"),
        "stack.thread_serial": at(thread, "id"),
        "stack.thread_gilstate_count": until(11, at(thread, "gilstate_counter")),
        "stack.cframe_frame": until(12, since(11, at("_PyCFrame", "current_frame"))),
        "stack.frame_previous": at(frame, since(11, "previous", "f_back")),
        "stack.frame_code": at(frame, since(13, "f_executable", "f_code")),
        "stack.frame_position": at(frame, since(13, "instr_ptr", since(11, "prev_instr", "f_lasti"))),
        "stack.frame_entry": since(12, at(frame, "owner"), since(11, at(frame, "is_entry"))),
        "stack.code_name": at(code, "co_name"),
        "stack.code_file": at(code, "co_filename"),
        "stack.code_lines": at(code, since(10, "co_linetable", "co_lnotab")),
        "stack.code_first_line": at(code, "co_firstlineno"),
        "stack.code_version": since(12, at(code, "co_version")),
        "stack.code_bytecode": since(11, at(code, "co_code_adaptive")),
        "stack.ascii_text": "sizeof(PyASCIIObject)",
        "stack.object_extra": "sizeof(PyObject) - 16",
        "stack.frame_copy_index": at(frame, "tlbc_index") if free_threaded else "0",
        "stack.code_copies": at(code, "co_tlbc") if free_threaded else "0",
        "stack.frame_variables": at(frame, since(11, "localsplus", "f_localsplus")),
        "compact_text": "sizeof(PyCompactUnicodeObject)",
        "interpreter_modules": at(interpreter, since(12, "imports.modules", "modules")),
        "frame_globals": at(frame, "f_globals"),
        "code_argument_count": at(code, "co_argcount"),
        "code_stack_size": at(code, "co_stacksize"),
        "code_constants": at(code, "co_consts"),
        "code_names": at(code, "co_names"),
        "code_variable_names": at(code, since(11, "co_localsplusnames", "co_varnames")),
        "code_cell_names": until(10, at(code, "co_cellvars")),
        "code_free_names": until(10, at(code, "co_freevars")),
        "function_code": at(function, "func_code"),
        "function_defaults": at(function, "func_defaults"),
        "function_keyword_defaults": at(function, "func_kwdefaults"),
        "function_closure": at(function, "func_closure"),
        "generator_frame": at("PyGenObject", since(11, "gi_iframe", "gi_frame")),
        "generator_state": since(11, at("PyGenObject", "gi_frame_state")),
        "generator_finished": since(15, "FRAME_CLEARED", since(11, "FRAME_COMPLETED")),
        "tuple_items": at("PyTupleObject", "ob_item"),
        "type_shared_keys": at("PyHeapTypeObject", "ht_cached_keys"),
        "values_items": since(11, at("PyDictValues", "values")),
        "type_id": at("PyHeapTypeObject", "unique_id") if free_threaded else "0",
        "code_id": at(code, "_co_unique_id") if free_threaded else "0",
        "thread_bytes": f"sizeof({thread})" if free_threaded else "0",
        "thread_counts": f"{counts} - sizeof({thread})" if free_threaded else "0",
        "managed_dict_lead": since(11, "-BEFORE(_PyObject_DictOrValuesPointer)" if minor == 12
                                   else "-MANAGED_DICT_OFFSET"),
        "collector_lead": since(13, "_PyType_PreHeaderSize(&collected)", "sizeof(PyGC_Head)"),
        "string_kind_bit": "__builtin_ctz(*(unsigned *)&string.state)",
        "has_mimalloc": str(int(free_threaded)),
    }


def expected_constants(minor):
    def of_type(member):
        return at("PyTypeObject", member)

    fields = {
        "CPYTHON_HEADER_BYTES": "sizeof(PyObject)",
        "PYTHON_OBJECT_TYPE": at("PyObject", "ob_type"),
        "PYTHON_OBJECT_SIZE": at("PyVarObject", "ob_size"),
        "PYTHON_STRING_HASH": at("PyASCIIObject", "hash"),
        "PYTHON_TYPE_NAME": of_type("tp_name"),
        "CPYTHON_STRING_STATE": at("PyASCIIObject", "state"),
        "CPYTHON_BYTES_DATA": at("PyBytesObject", "ob_sval"),
        "CPYTHON_INTEGER_DIGITS": at("PyLongObject", "long_value.ob_digit" if minor >= 12 else "ob_digit"),
        "CPYTHON_CELL_VALUE": at("PyCellObject", "ob_ref"),
        "CPYTHON_LIST_ITEMS": at("PyListObject", "ob_item"),
        "CPYTHON_LIST_CAPACITY": at("PyListObject", "allocated"),
        **{f"CPYTHON_SET_{name.upper()}": at("PySetObject", name) for name in ("used", "mask", "table")},
        **{f"CPYTHON_DICT_{name.upper()}": at("PyDictObject", f"ma_{name}")
           for name in ("used", "keys", "values")},
        **{f"CPYTHON_TYPE_{name.upper()}": of_type("tp_" + name.replace("_", ""))
           for name in ("basic_size", "item_size", "flags", "weak_list_offset", "members", "base", "dict",
                        "dict_offset")},
        "CPYTHON_SET_SMALL_TABLE": at("PySetObject", "smalltable"),
        "CPYTHON_SET_SMALL_TABLE_END": at("PySetObject", "weakreflist"),
        "CPYTHON_BYTEARRAY_CAPACITY": at("PyByteArrayObject", "ob_alloc"),
        "CPYTHON_BYTEARRAY_DATA": at("PyByteArrayObject", "ob_bytes"),
    }
    constants = {
        **{f"cpython_offset(&layout, {name})": value for name, value in fields.items()},
        "CPYTHON_FLAG_EXCEPTION": "Py_TPFLAGS_BASE_EXC_SUBCLASS",
        "CPYTHON_MEMBER_OBJECT": "T_OBJECT",
        "CPYTHON_MEMBER_OBJECT_EX": "T_OBJECT_EX",
        "CPYTHON_FLAG_HEAP_TYPE": "Py_TPFLAGS_HEAPTYPE",
        "CPYTHON_FLAG_COLLECTED": "Py_TPFLAGS_HAVE_GC",
        "CPYTHON_FLAG_INTEGER": "Py_TPFLAGS_LONG_SUBCLASS",
        "CPYTHON_FLAG_STRING": "Py_TPFLAGS_UNICODE_SUBCLASS",
        **{f"CPYTHON_FLAG_{name}": f"Py_TPFLAGS_{name}_SUBCLASS"
           for name in ("LIST", "TUPLE", "BYTES", "DICT", "TYPE")},
    }
    if minor >= 11:
        constants.update({
            "CPYTHON_FLAG_MANAGED_DICT": "Py_TPFLAGS_MANAGED_DICT",
            "CPYTHON_KEYS_LOG2_INDEX_BYTES": at("PyDictKeysObject", "dk_log2_index_bytes"),
            "CPYTHON_KEYS_KIND": at("PyDictKeysObject", "dk_kind"),
            "CPYTHON_KEYS_COUNT": at("PyDictKeysObject", "dk_nentries"),
            "CPYTHON_KEYS_INDICES": at("PyDictKeysObject", "dk_indices"),
        })
    if minor == 11:
        constants["CPYTHON_MANAGED_VALUES"] = "BEFORE(_PyObject_ValuesPointer)"
    if minor >= 12:
        constants["PYTHON_OWNER_ENTRY"] = "FRAME_OWNED_BY_" + ("INTERPRETER" if minor >= 14 else "CSTACK")
    if minor >= 13:
        constants["CPYTHON_FLAG_INLINE_VALUES"] = "Py_TPFLAGS_INLINE_VALUES"
        constants["CPYTHON_FLAG_MANAGED_WEAK_LIST"] = "Py_TPFLAGS_MANAGED_WEAKREF"
        constants["CPYTHON_VALUES_EMBEDDED"] = at("PyDictValues", "embedded")
        constants["CPYTHON_VALUES_VALID"] = at("PyDictValues", "valid")
    return constants


PROGRAM = """
#define Py_BUILD_CORE 1
#define NDEBUG
#include <Python.h>
#include <frameobject.h>
#include <structmember.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif
#include "runtime/cpython/fixed_offsets.h"
#include "runtime/cpython/layout.c"
DEFINES
#define BEFORE(function) ((char *)function((PyObject *)(words + 8)) - (char *)(words + 8))
#define CHECK(ours, theirs) if ((long)(ours) != (long)(theirs)) \\
    printf("%s is %ld, not %ld\\n", #ours, (long)(ours), (long)(theirs));
int main(void)
{
    __u64 words[CPYTHON_DEBUG_WORDS] = {0};
    struct cpython_layout layout;
    PyTypeObject collected = {.tp_flags = Py_TPFLAGS_HAVE_GC};
    PyASCIIObject string = {.state.kind = 1};

    fread(words, 1, sizeof(words), stdin);
    CHECK(cpython_layout_of(PY_MINOR_VERSION, words, &layout), true)
    CHECK(sizeof(layout), FIELD_COUNT * sizeof(__u16))
    CHECKS
    words[2] = 1; /* free-threaded */
    CHECK(cpython_layout_of(PY_MINOR_VERSION, words, &layout),
          PY_MINOR_VERSION < 13 || PY_MINOR_VERSION == 14)
    CHECK(cpython_layout_of(CPYTHON_NEWEST_MINOR + 1, words, &layout), false)
    return 0;
}
"""
PRINT_RUNTIME = """
import ctypes, sys
sys.stdout.buffer.write((ctypes.c_char * 768).in_dll(ctypes.pythonapi, "_PyRuntime").raw)
"""


def free_threaded_constants():
    segment = {"ORIGIN": "memid.memkind", "SIZE": "segment_size", "USED": "used", "COOKIE": "cookie",
               "SLICE_COUNT": "segment_slices", "SLICES": "slices"}
    page = {"SLICE_COUNT": "slice_count", "CAPACITY": "capacity", "FREE": "free", "USED": "used",
            "BLOCK_BYTES": "xblock_size", "LOCAL_FREE": "local_free", "THREAD_FREE": "xthread_free",
            "HEAP": "xheap"}
    return {
        "PYTHON_COPIES_ITEMS": at("_PyCodeArray", "entries"),
        "CPYTHON_LOCAL_COUNT": at("PyObject", "ob_ref_local"),
        "CPYTHON_SHARED_COUNT": at("PyObject", "ob_ref_shared"),
        "CPYTHON_SHARED_FLAG_BITS": "_Py_REF_SHARED_SHIFT",
        "CPYTHON_LOCAL_IMMORTAL": "_Py_IMMORTAL_REFCNT_LOCAL",
        "CPYTHON_IMMORTAL_COUNT": "_Py_IMMORTAL_INITIAL_REFCNT",
        "CPYTHON_DEFERRED_COUNT": "_Py_REF_DEFERRED",
        "cpython_offset(&layout, CPYTHON_DICT_TAG)": at("PyDictObject", "_ma_watcher_tag"),
        "CPYTHON_DICT_ID_SHIFT": "DICT_UNIQUE_ID_SHIFT",
        "CPYTHON_SEGMENT_BYTES": "MI_SEGMENT_SIZE",
        "CPYTHON_SLICE_BYTES": "MI_SEGMENT_SLICE_SIZE",
        "CPYTHON_MEDIUM_BLOCK_BYTES": "MI_MEDIUM_OBJ_SIZE_MAX",
        "CPYTHON_HUGE_BLOCK_BYTES": "MI_HUGE_BLOCK_SIZE",
        "CPYTHON_ORIGIN_ARENA": "MI_MEM_ARENA",
        "CPYTHON_PAGE_HAS_DELAYED": "MI_NO_DELAYED_FREE",
        "CPYTHON_PAGE_ENTRY_BYTES": "sizeof(mi_page_t)",
        "CPYTHON_HEAP_DELAYED_FREE": at("mi_heap_t", "thread_delayed_free"),
        **{f"CPYTHON_SEGMENT_{ours}": at("mi_segment_t", theirs) for ours, theirs in segment.items()},
        **{f"CPYTHON_PAGE_{ours}": at("mi_page_t", theirs) for ours, theirs in page.items()},
    }


@pytest.mark.parametrize("version", [*(f"3.{minor}" for minor in range(9, 16)), "3.14t"])
def test_layout_matches_the_headers(version, tmp_path):
    python = env_python(f"python{version}")
    minor, free_threaded = int(version[2:].rstrip("t")), version.endswith("t")
    fields = {f"layout.{name}": value for name, value in expected_fields(minor, free_threaded).items()}
    constants = expected_constants(minor) | (free_threaded_constants() if free_threaded else {})
    checks = "".join(f"CHECK({ours}, {theirs})\n" for ours, theirs in {**fields, **constants}.items())
    defines = re.findall(r"#define PYTHON_\w+ \d+\n", (ROOT / "bpf/python_read.h").read_text())
    source = PROGRAM.replace("CHECKS", checks).replace("DEFINES", "".join(defines))
    headers = python.parent.parent / f"include/python{version}"
    subprocess.run(["gcc", "-w", "-O1", "-xc", "-", f"-DFIELD_COUNT={len(fields)}", "-o", tmp_path / "check",
                    "-I", headers, "-I", headers / "internal/mimalloc", "-I", ROOT, "-I", ROOT / "src"],
                   input=source, text=True, check=True)
    runtime = subprocess.check_output([python, "-c", PRINT_RUNTIME]) if minor >= 13 else b""
    assert subprocess.check_output([tmp_path / "check"], input=runtime).decode() == ""
