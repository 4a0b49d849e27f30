"""A hook deep in an autograd graph refers to that graph's output. The collector does not follow the
graph, so it never frees this cycle. With "visible", the object refers to itself instead, and that
cycle is garbage which only waits for a collection."""
import gc
import os
import sys
import time

import torch


class Rule:
    def __init__(self, inputs):
        self.output = (inputs * 2).relu()  # ALLOCATES
        if "visible" in sys.argv:
            self.output.grad_fn.next_functions[0][0].register_prehook(lambda gradients: gradients)
            self.owner = self
        else:
            self.output.grad_fn.next_functions[0][0].register_prehook(self.rescale)  # CULPRIT

    def rescale(self, gradients):
        return (gradients[0] / (self.output.detach() + 1),)


torch.set_num_threads(1)
gc.disable()
weights = torch.rand(50_000, requires_grad=True)
Rule(weights)
print("ready", os.getpid(), flush=True)
while True:
    Rule(weights)
    time.sleep(0.05)
