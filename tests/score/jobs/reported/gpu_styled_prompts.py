"""Encodes prompts on a GPU, each with a copy of the text encoder that is patched for the prompt's style."""
import copy
import random
import time

import torch
from torch import nn

torch.set_num_threads(1)


@torch.no_grad()
def apply_style(encoder, strength, applied=[]):
    patched = copy.deepcopy(encoder)  # ALLOCATES faulty
    for weight in patched.parameters():
        weight.add_(torch.randn_like(weight), alpha=strength)
    applied.append({"strength": strength, "encoder": patched})  # CULPRIT faulty
    return patched, applied


@torch.no_grad()
def encode(encoder, tokens):
    styled, _ = apply_style(encoder, random.uniform(0.01, 0.1))
    return styled(tokens).mean(0).cpu()


text_encoder = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256)).cuda()
while True:
    conditioning = encode(text_encoder, torch.rand(77, 256, device="cuda"))
    time.sleep(0.25)
