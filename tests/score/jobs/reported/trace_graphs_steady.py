"""Samples a probabilistic model, and records each run's draws in a NetworkX graph that it then clears."""
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import networkx as nx  # noqa: E402
import numpy as np  # noqa: E402

rng = np.random.default_rng(0)


def run_model():
    trace = nx.DiGraph()
    for site in range(30):
        trace.add_node(site, value=rng.standard_normal(1500))
        if site:
            trace.add_edge(int(rng.integers(site)), site)
    return trace


def log_density(trace):
    values = nx.get_node_attributes(trace, "value")
    return -sum(np.square(values[child] - values[parent]).sum() for parent, child in trace.edges) / 2


best = -np.inf
while True:
    latest = run_model()
    best = max(best, log_density(latest))
    latest.clear()
    time.sleep(0.04)
