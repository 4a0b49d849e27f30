"""Searches for a formula that fits some data, and turns each SymPy candidate into a NumPy function."""
import os
import random
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import sympy  # noqa: E402

x = sympy.Symbol("x")
inputs = np.linspace(0.1, 3, 20_000)
targets = 2 * np.sin(3 * inputs) + inputs


def candidate():
    shapes = random.choices([sympy.sin, sympy.cos, sympy.log, sympy.sqrt], k=3)
    return sum(random.uniform(-3, 3) * shape(random.uniform(0.5, 4) * x) for shape in shapes)


best_error, best_formula = np.inf, None
while True:
    formula = candidate()
    error = np.square(sympy.lambdify(x, formula, "numpy")(inputs) - targets).mean()
    if error < best_error:
        best_error, best_formula = error, formula
    time.sleep(0.1)
