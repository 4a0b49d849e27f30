"""Limits of older verifiers, which the kernel that runs the tests may not have."""
import re
import subprocess

from support.harness import TESTS

MAX_CALL_FRAMES = 8


def test_no_chain_of_calls_is_too_deep():
    code = subprocess.run(
        ["clang", "-target", "bpf", "-mcpu=v3", "-O2", "-D__TARGET_ARCH_x86", "-I.", "-g", "-S", "-emit-llvm",
         "-o", "-", "bpf/memleak.bpf.c"], cwd=TESTS.parent, check=True, capture_output=True, text=True).stdout
    bodies = dict(re.findall(r"^define [^@]*@([\w.]+)\(.*?$(.*?)^}", code, re.M | re.S))

    def deepest(name):
        # A callback that is named takes a frame, just as a call does.
        callees = set(re.findall(r"@([\w.]+)", bodies[name])) & bodies.keys()
        return [name, *max(map(deepest, callees), key=len, default=[])]

    chain = max(map(deepest, bodies), key=len)
    assert "capture_stack" in chain and len(chain) <= MAX_CALL_FRAMES, chain
