"""A server that remembers every response it has sent: leaky_server.py [SECONDS]."""
import os
import sys
import time

sent: dict[int, bytes] = {}


def render(request: int) -> bytes:
    return request.to_bytes(8, "little") * 16_000


def serve(seconds: float) -> None:
    end, request = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        request += 1
        sent[request] = render(request)
        time.sleep(0.02)


if __name__ == "__main__":
    print("serving as pid", os.getpid(), file=sys.stderr)
    serve(float(sys.argv[1]) if len(sys.argv) > 1 else 120)
