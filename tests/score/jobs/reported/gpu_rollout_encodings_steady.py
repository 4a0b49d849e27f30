"""Alternates rollouts and policy updates on a GPU. Image encodings are cached for one rollout phase only."""
import itertools
import time

import torch
from torch import nn

torch.set_num_threads(1)


class RolloutEngine:
    def __init__(self):
        self.vision = nn.Linear(128, 512).cuda()
        self.encoder_cache = {}

    @torch.no_grad()
    def encode(self, image):
        if image not in self.encoder_cache:
            self.encoder_cache[image] = self.vision(torch.rand(256, 128, device="cuda"))
        return self.encoder_cache[image].mean(0)

    def sleep(self):
        self.encoder_cache.clear()
        torch.cuda.empty_cache()


engine = RolloutEngine()
policy = nn.Linear(512, 32).cuda()
optimizer = torch.optim.SGD(policy.parameters(), lr=1e-3)
for step in itertools.count():
    prompts = []
    for sample in range(60):
        prompts.append(engine.encode((step, sample // 2)))
        time.sleep(0.04)
    engine.sleep()
    optimizer.zero_grad()
    policy(torch.stack(prompts)).log_softmax(1).mean().neg().backward()
    optimizer.step()
