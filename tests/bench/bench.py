"""The benchmark. Run it as root on an idle machine; it prints the tables of docs/performance.md."""
import argparse
import os
import platform
import subprocess
import sys
from collections.abc import Callable

import census
import costs
import detach
import fleet
import gpu
import headroom
import kernel_layer
import large_census
import pauses
import peaks
import peers
import ranks
import slowdown
import soak
import stacks
import standby
import top
from rig import CUDA_TORCH, HERE

USUAL = ["slowdown", "pauses", "standby", "tensors", "peers"]
NEED_CUDA_TORCH = {"tensors", "gpu", "gpu-seeking", "gpu-healthy", "ranks", *peaks.PARTS}


def main() -> None:
    parts: dict[str, Callable[[], object]] = {
        "slowdown": lambda: slowdown.budgeted(slice(5), options.only),
        "pauses": pauses.measure,
        "standby": standby.measure,
        "tensors": peers.tensors,
        "peers": lambda: peers.measure(slice(2), options.only),
        "slowdown-2": lambda: slowdown.budgeted(slice(5, 9), options.only),
        "slowdown-3": lambda: slowdown.budgeted(slice(9, None), options.only),
        "peers-2": lambda: peers.measure(slice(2, None), options.only),
        "neighbours": slowdown.neighbours,
        "pair": lambda: costs.pair(options.rounds),
        "start": lambda: costs.start(options.rounds),
        "gpu": lambda: gpu.measure(options.rounds),
        "gpu-seeking": lambda: gpu.measure_seeking(options.rounds),
        "gpu-healthy": gpu.measure_healthy,
        **peaks.PARTS,
        "scale": costs.scale,
        "census": lambda: census.measure(options.rounds),
        "large-census": lambda: large_census.measure(options.rounds),
        "headroom": lambda: headroom.measure(options.rounds, options.only),
        "detach": lambda: detach.measure_in_guest(options.rounds),
        "kernel": lambda: kernel_layer.measure(options.rounds),
        "kernel-peer": lambda: kernel_layer.measure_in_guest(options.rounds),
        "fleet": fleet.measure,
        "ranks": ranks.measure,
        "top": lambda: top.measure(options.rounds),
        "holders": lambda: subprocess.run([sys.executable, HERE / "holders.py"], check=True),
        "soak": soak.measure,
        "stacks": stacks.measure,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=USUAL,
                        help=f"any of {', '.join(parts)}; by default the first {len(USUAL)}")
    parser.add_argument("--rounds", type=int, default=2, help="for the parts that give a median and a range")
    parser.add_argument("--only", default="", help="for slowdown, peers, headroom: loads with this name")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    if os.geteuid():
        parser.error("run it as root")
    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs")
    for name in options.parts:
        if name in NEED_CUDA_TORCH and not CUDA_TORCH.exists():
            print(f"\n{name}: skipped, since it needs PyTorch for CUDA from scripts/environments.sh")
            continue
        sys.stdout.flush()
        parts[name]()


if __name__ == "__main__":
    main()
