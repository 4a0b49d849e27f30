"""The loads that are timed. Each prints `ready PID`, and then the time of one operation, over and over."""
import sys

from rig import BUILD, CASES, CUDA_TORCH, HERE, LOAD, TORCH_PYTHON, Command, Program, on_null_cuda

BESIDE_A_HOG = 'exec 3<&0; "$@" <&3 & while :; do :; done'
GPU = "GPU training, on test doubles"


def loads(scratch: str, wrapper: Command = ()) -> dict[str, Command]:
    training = [*wrapper, TORCH_PYTHON, CASES / "steady_training.py"]
    on_gpu = [*on_null_cuda(scratch, wrapper), CASES / "cuda_training.py", "healthy", 0.1]
    return {
        "training, mlp": [*training, "mlp", 0.1],
        "8 threads allocating": [*wrapper, LOAD, "threads"],
        "short processes": [*wrapper, LOAD, "spawns"],
        "mixed work": [*wrapper, LOAD, "mixed"],
        **({GPU: on_gpu} if CUDA_TORCH.exists() else {}),
        "training, transformer": [*training, "transformer", 0.1],
        "mixed work, on half a CPU": ["sh", "-c", BESIDE_A_HOG, "sh", LOAD, "mixed"],
        "hot_churn.c": [*wrapper, BUILD / "bench" / "hot_churn"],
        "page faults": [*wrapper, LOAD, "faults"],
        "system calls": [*wrapper, LOAD, "syscalls"],
        "mmap and munmap": [*wrapper, LOAD, "maps"],
        "redis, pipelined": [sys.executable, HERE / "redis_load.py", scratch, 64, *wrapper],
        "redis, one command at a time": [sys.executable, HERE / "redis_load.py", scratch, 1, *wrapper],
    }


def pid_of(work: Program) -> int:
    return int(work.wait_for("ready")[1].split()[1])
