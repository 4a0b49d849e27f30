"""Puts the program into the wheel that pip builds. pyproject.toml names this file."""
import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface  # type: ignore[import]


class ProgramHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # `make wheel` has built the portable program already, and says for which platform.
        if portable := os.environ.get("MEMLEAK_WHEEL_FOLDER"):
            folder, platform = Path(portable), os.environ["MEMLEAK_WHEEL_PLATFORM"]
            build_data["extra_metadata"] = {
                str(file): f"licenses/{file.name}" for file in folder.glob("licenses/*")
            }
        else:
            folder, platform = self.compile(), sysconfig.get_platform().replace("-", "_")
        build_data["shared_scripts"] = {str(folder / "memleak-gpu"): "memleak-gpu"}
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False

    def compile(self) -> Path:
        folder = Path(self.root, "build")
        for command in ["scripts/missing-tools.sh"], ["make", "-s", f"-j{os.cpu_count()}", f"BUILD={folder}"]:
            if subprocess.run(command, cwd=self.root).returncode:
                raise SystemExit("memleak-gpu was not built; the lines above say why.")
        return folder
