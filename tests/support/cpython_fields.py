"""What each field of struct cpython_layout must be, as C expressions over CPython's own headers."""


def at(struct, member):
    return f"offsetof({struct}, {member})"


def expected_fields(minor):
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
        "compact_text": "sizeof(PyCompactUnicodeObject)",
        "interpreter_modules": at(interpreter, since(12, "imports.modules", "modules")),
        "frame_globals": at(frame, "f_globals"),
        "frame_variables": at(frame, since(11, "localsplus", "f_localsplus")),
        "code_argument_count": at(code, "co_argcount"),
        "code_variable_names": at(code, since(11, "co_localsplusnames", "co_varnames")),
        "code_cell_names": until(10, at(code, "co_cellvars")),
        "code_free_names": until(10, at(code, "co_freevars")),
        "function_code": at(function, "func_code"),
        "function_defaults": at(function, "func_defaults"),
        "function_keyword_defaults": at(function, "func_kwdefaults"),
        "function_closure": at(function, "func_closure"),
        "generator_frame": at("PyGenObject", since(11, "gi_iframe", "gi_frame")),
        "generator_state": since(11, at("PyGenObject", "gi_frame_state")),
        "generator_finished": since(11, "FRAME_COMPLETED"),
        "tuple_items": at("PyTupleObject", "ob_item"),
        "type_shared_keys": at("PyHeapTypeObject", "ht_cached_keys"),
        "values_items": since(11, at("PyDictValues", "values")),
    }
