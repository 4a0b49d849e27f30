"""Decodes requests on a GPU and moves each finished one's keys to the host, while some clients hang up."""
import collections
import itertools
import random
import time

import torch

torch.set_num_threads(1)
random.seed(0)


class Scheduler:
    def __init__(self):
        self.projection = torch.rand(64, 512, device="cuda")
        self.host_cache = collections.deque(maxlen=8)
        self.requests = collections.deque()
        self.in_transfer = {}

    def decode(self, request):
        prompt = torch.rand(random.randrange(96, 224), 64, device="cuda")
        keys = prompt @ self.projection  # ALLOCATES faulty
        self.in_transfer[request] = keys  # CULPRIT faulty
        self.requests.append(request)

    def abort(self, request):
        self.requests.remove(request)

    def finish_transfers(self):
        while len(self.requests) > 4:
            self.host_cache.append(self.in_transfer.pop(self.requests.popleft()).cpu())


scheduler = Scheduler()
for number in itertools.count():
    scheduler.decode(f"request-{number}")
    if random.random() < 0.3:
        scheduler.abort(f"request-{number}")
    scheduler.finish_transfers()
    time.sleep(0.04)
