"""The commands of docs/guide.md, as they stand there, print its excerpts. The GPUs are test doubles."""
import re
import shlex
import signal
import subprocess
import time

import pytest

from support import gpu
from support.environments import env_python
from support.harness import CASES, MIB, PATIENCE_S, SYSTEM_PYTHON, TESTS, TOOL, needs_root
from support.jobs import MACHINE, ranked_jobs  # noqa: F401
from support.memory import kernel_bytes

EXAMPLES = TESTS.parent / "examples"
GUIDE = (TESTS.parent / "docs" / "guide.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in re.split(r"^## ", GUIDE, flags=re.MULTILINE)[1:])
# It names itself on stderr, once it has started.
SERVER = "sh", "-c", 'exec "$@" 2>&1', "-", SYSTEM_PYTHON, EXAMPLES / "leaky_server.py", "inf"
# What may differ between two runs, and what stands for it. Digits inside a name, as in float64, stay.
MASKS = [
    (r"(?<!\S)/\S*/", ""),
    (r"(?<![\w.])~?\d+(\.\d+)?", "N"),
    (r"N ([KMG]i)?B\b", "SIZE"),
    (r"N (ms|s|min)\b", "TIME"),
    (r" \+ SIZE (of unknown role|other tensors)", ""),
    # Another remedy comes first if a census has seen the parameters' types before the failure.
    (r"^ *saves ", ""),
    (r"heap blocks", "heap memory"),
    (r"#+", "#"),
    (r"\s+", " "),
]


def masked(text):
    for pattern, replacement in MASKS:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def name_of_test(title):
    return "test_" + re.sub(r"\W+", "_", title.lower())


class Section:
    """One block of commands, and one of their output."""

    def __init__(self, text, lab):
        blocks = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
        assert [language for language, _ in blocks] == ["sh", ""]
        self.commands, self.excerpt = (body.splitlines() for _, body in blocks)
        self.lab = lab

    def start(self, words=None, **options):
        """Starts the next command, without sudo and with these words replaced."""
        program, *arguments = shlex.split(self.commands.pop(0).removeprefix("sudo "), comments=True)
        words = words or {}
        assert program == "memleak-gpu" and words.keys() <= set(arguments)
        return self.lab.spawn(TOOL, *(words.get(word, word) for word in arguments), cwd=self.lab.folder,
                              **options)

    def run(self, words=None, status=0, **options):
        return output_of(self.start(words, **options), status)

    def check(self, output):
        """Every command has run, and the output has the excerpt's lines in their order."""
        assert self.commands == []
        remaining = map(masked, output.splitlines())
        for line in filter(None, self.excerpt):
            assert masked(line) in remaining, f"the guide has\n{line}\nbut the output is\n{output}"


@pytest.fixture
def section(request, lab):
    """The section whose title is the test's name."""
    text, = (text for title, text in SECTIONS.items() if name_of_test(title) == request.node.name)
    return Section(text, lab)


def output_of(tool, status=0):
    assert tool.wait() == status, tool.stderr
    tool.reader.join(PATIENCE_S)
    return "".join(tool.output)


def await_line(tool, prefix):
    """A watch prints something at every interval, so `expect` alone would never give up."""
    deadline = time.monotonic() + PATIENCE_S
    while not tool.expect("").startswith(prefix):
        assert time.monotonic() < deadline, f"no {prefix!r} in\n{''.join(tool.output)}"


def interrupt(tool):
    tool.process.send_signal(signal.SIGINT)
    return output_of(tool)


def numpy_major(python):
    return int(subprocess.check_output([python, "-c", "import numpy; print(numpy.__version__[0])"]))


def test_every_section_has_a_test():
    assert SECTIONS and [title for title in SECTIONS if name_of_test(title) not in globals()] == []


@needs_root
def test_memory_keeps_rising(lab, section):
    server = lab.spawn(*SERVER)
    server.expect("serving")
    watch = section.start({"PID": server.pid})
    await_line(watch, "  kept")
    section.check(interrupt(watch))


@needs_root
def test_cuda_out_of_memory(lab, section):
    words = {"$(which python)": gpu.pytorch_python(), "finetune.py": CASES / "finetune.py"}
    section.check(section.run(words, status=1, env=gpu.pytorch_environment(lab)))


@needs_root
def test_i_deleted_the_model(lab, section):
    job = gpu.start_pytorch(lab, EXAMPLES / "deleted_model.py")
    section.check(section.run({"PID": job.pid}, env=gpu.environment(lab)))


@needs_root
def test_my_pod_was_killed(lab, host, section):
    """The limit comes down only after the verdict, which may be late on a busy machine."""
    pod = host.cgroup.child("pod").create()
    pod.limit(4096 * MIB)
    server = lab.spawn(*pod.command(*SERVER))
    server.expect("serving")
    watch = section.start({"CGROUP": pod.path})
    await_line(watch, "  kept")
    pod.limit(kernel_bytes(server.pid) + 32 * MIB)
    assert server.wait() == -signal.SIGKILL
    await_line(watch, "oom_kill")
    interrupt(watch)
    section.check(section.run())


@needs_root
def test_one_rank_is_larger(lab, jobs, section):
    launcher, _ = jobs.start(2, "average")
    watch = section.start({"PID": launcher.pid}, env=gpu.environment(lab, **MACHINE))
    await_line(watch, "imbalance")
    section.check(interrupt(watch))


@needs_root
def test_it_got_worse_after_an_upgrade(lab, section):
    pythons = {"OLD_PID": SYSTEM_PYTHON, "NEW_PID": env_python("torch")}
    if [numpy_major(python) for python in pythons.values()] != [1, 2]:
        pytest.skip("needs NumPy 1 in the system's Python, as on Debian 12")
    for word, python in pythons.items():
        section.run({word: lab.start(python, EXAMPLES / "scale_images.py").pid})
    section.check(section.run())
