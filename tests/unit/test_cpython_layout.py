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
    }


def expected_constants(minor):
    def of_type(member):
        return at("PyTypeObject", member)

    constants = {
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
            "CPYTHON_MANAGED_DICT": "BEFORE(_PyObject_DictOrValuesPointer)" if minor == 12
                                    else "MANAGED_DICT_OFFSET",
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
    """Only those that its frames need, which lie further on by the longer header."""
    names = ("PYTHON_OBJECT_TYPE", "PYTHON_OBJECT_SIZE", "PYTHON_TYPE_NAME", "CPYTHON_STRING_STATE",
             "CPYTHON_BYTES_DATA", "CPYTHON_TYPE_FLAGS")
    return {"PYTHON_COPIES_ITEMS": at("_PyCodeArray", "entries"),
            **{f"{name} + layout.stack.object_extra": expected_constants(14)[name] for name in names}}


@pytest.mark.parametrize("version", [*(f"3.{minor}" for minor in range(9, 16)), "3.14t"])
def test_layout_matches_the_headers(version, tmp_path):
    python = env_python(f"python{version}")
    minor, free_threaded = int(version[2:].rstrip("t")), version.endswith("t")
    fields = {f"layout.{name}": value for name, value in expected_fields(minor, free_threaded).items()}
    constants = free_threaded_constants() if free_threaded else expected_constants(minor)
    checks = "".join(f"CHECK({ours}, {theirs})\n" for ours, theirs in {**fields, **constants}.items())
    defines = re.findall(r"#define PYTHON_\w+ \d+\n", (ROOT / "bpf/python_read.h").read_text())
    source = PROGRAM.replace("CHECKS", checks).replace("DEFINES", "".join(defines))
    subprocess.run(["gcc", "-w", "-O1", "-xc", "-", f"-DFIELD_COUNT={len(fields)}", "-o", tmp_path / "check",
                    "-I", python.parent.parent / f"include/python{version}", "-I", ROOT, "-I", ROOT / "src"],
                   input=source, text=True, check=True)
    runtime = subprocess.check_output([python, "-c", PRINT_RUNTIME]) if minor >= 13 else b""
    assert subprocess.check_output([tmp_path / "check"], input=runtime).decode() == ""
