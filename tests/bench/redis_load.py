"""Runs redis-server under redis-benchmark, over a socket file, and times it like the other loads."""
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def commands_processed(connection: socket.socket) -> int:
    connection.sendall(b"INFO stats\r\n")
    return int(connection.recv(1 << 16).split(b"total_commands_processed:")[1].split()[0])


def main(folder: Path, pipeline: str, wrapper: list[str]) -> None:
    path = folder / "socket"
    subprocess.Popen([*wrapper, "redis-server", "--port", "0", "--unixsocket", path, "--save", "",
                      "--pidfile", folder / "pid"], stdout=subprocess.DEVNULL, cwd=folder)
    while not (path.exists() and (folder / "pid").exists()):
        time.sleep(0.1)
    subprocess.Popen(["redis-benchmark", "-s", path, "-q", "-t", "set", "-r", "10000", "-d", "200",
                      "-c", "8", "-P", pipeline, "-n", "1000000000"], stdout=subprocess.DEVNULL)
    time.sleep(1)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        print("ready", (folder / "pid").read_text().strip(), flush=True)
        before, start = commands_processed(connection), time.monotonic()
        while True:
            time.sleep(0.1)
            count, end = commands_processed(connection), time.monotonic()
            print(f"ns {(end - start) * 1e9 / (count - before):.1f}", flush=True)
            before, start = count, end


if __name__ == "__main__":
    main(Path(tempfile.mkdtemp(dir=sys.argv[1])), sys.argv[2], sys.argv[3:])
