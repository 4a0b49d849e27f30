"""Serves service.py on a Unix socket, and sends it requests: web_server.py uvicorn|gunicorn MODE."""
import http.client
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time

SERVER, MODE = sys.argv[1:]
signal.signal(signal.SIGTERM, lambda *_: sys.exit())


def post(path):
    connection = http.client.HTTPConnection("service")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.connect(path)
        connection.request("POST", "/predict", bytes(150_000))
        connection.getresponse().read()


with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
    path = f"{folder}/socket"
    options = {"uvicorn": ["--uds", path, "--log-level", "warning"],
               "gunicorn": ["--bind", f"unix:{path}", "-w", "2", "-k", "uvicorn.workers.UvicornWorker"]}
    program = f"{os.path.dirname(sys.executable)}/{SERVER}"
    server = subprocess.Popen([program, *options[SERVER], "service:app"],
                              cwd=os.path.dirname(os.path.abspath(__file__)),
                              env={**os.environ, "SERVICE_MODE": MODE, "SERVICE_FOLDER": folder})
    for _ in range(6000):
        try:
            post(path)
        except OSError:
            pass
        time.sleep(0.03)
    server.terminate()
