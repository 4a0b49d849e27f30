"""Encodes batches of pictures on a GPU and caches each request's shared first picture within a byte
budget."""
import collections
import itertools
import time

import torch
from torch import nn

torch.set_num_threads(1)


class EmbeddingCache:
    def __init__(self, budget):
        self.budget = budget
        self.used = 0
        self.entries = collections.OrderedDict()

    def put(self, key, embedding):
        self.entries[key] = embedding  # CULPRIT faulty
        self.used += embedding.nbytes  # CULPRIT faulty
        while self.used > self.budget:
            self.used -= self.entries.popitem(last=False)[1].nbytes


encoder = nn.Linear(96, 256, bias=False).cuda()
cache = EmbeddingCache(budget=64 * 2**20)


@torch.no_grad()
def prefill(request):
    patches = torch.rand(48 * 32, 96, device="cuda")
    encoded = encoder(patches)  # ALLOCATES faulty
    pictures = encoded.split(32)  # CULPRIT faulty
    cache.put(f"picture-{request}", pictures[0])  # CULPRIT faulty
    return encoded.mean(0).cpu()


for request_number in itertools.count():
    summary = prefill(request_number)
    time.sleep(0.3)
