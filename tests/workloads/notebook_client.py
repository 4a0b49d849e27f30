"""Starts a real Jupyter kernel, and runs each line of stdin as a cell, with `;;` between the cell's lines."""
import sys

from jupyter_client.manager import KernelManager

manager = KernelManager(
    transport="ipc", ip=f"{sys.argv[1]}/kernel", connection_file=f"{sys.argv[1]}/kernel.json"
)
manager.start_kernel(independent=True)
client = manager.blocking_client()
client.wait_for_ready(timeout=120)
print("ready", manager.provisioner.process.pid, flush=True)
for request in sys.stdin:
    cell = request.strip().replace(";;", "\n")
    if cell.endswith("&"):
        client.execute(cell[:-1])
    else:
        client.execute_interactive(cell, output_hook=lambda message: None)
    print("done", flush=True)
