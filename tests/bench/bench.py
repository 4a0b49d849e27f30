"""The benchmark. Run it as root on an idle machine; it prints the tables of docs/performance.md."""
import argparse
import os
import platform
import subprocess
import sys
from collections.abc import Callable

import census
import costs
import fleet
import gpu
import slowdown
import soak
import stacks
from rig import CUDA_TORCH, HERE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*",
                        help="pair, start, slowdown, gpu, peers, neighbours, scale, census, fleet, holders; "
                             "or the long ones, soak and stacks")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="for slowdown and peers: loads with this in their name")
    options = parser.parse_args()
    parts: dict[str, Callable[[], object]] = {
        "pair": lambda: costs.pair(options.rounds),
        "start": lambda: costs.start(options.rounds),
        "slowdown": lambda: slowdown.budgeted(options.rounds, options.only),
        "gpu": lambda: gpu.measure(options.rounds),
        "peers": lambda: slowdown.unlimited(options.rounds, options.only),
        "neighbours": lambda: slowdown.neighbours(options.rounds),
        "scale": costs.scale,
        "census": lambda: census.measure(options.rounds),
        "fleet": fleet.measure,
        "soak": soak.measure,
        "stacks": stacks.measure,
        "holders": lambda: subprocess.run([sys.executable, HERE / "holders.py"], check=True),
    }
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    if os.geteuid():
        parser.error("run it as root")
    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs, {options.rounds} rounds: median (range)")
    for name in options.parts or [name for name in parts if name not in ("soak", "stacks")]:
        if name == "gpu" and not CUDA_TORCH.exists():
            print("\ngpu: skipped, since it needs PyTorch for CUDA; scripts/conda-envs.sh installs that")
            continue
        sys.stdout.flush()
        parts[name]()


if __name__ == "__main__":
    main()
