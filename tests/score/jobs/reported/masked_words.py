"""Pretrains a small masked language model, and keeps the sum of its losses for the log."""
import itertools
import os
import time

os.environ["HF_HUB_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch  # noqa: E402
from transformers import RobertaConfig, RobertaForMaskedLM  # noqa: E402

torch.set_num_threads(1)
model = RobertaForMaskedLM(RobertaConfig(vocab_size=200, hidden_size=16, num_hidden_layers=4,
                                         num_attention_heads=2, intermediate_size=32,
                                         max_position_embeddings=32))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def training_step(tokens):
    masked = tokens.masked_fill(torch.rand(tokens.shape) < 0.15, 3)
    loss = model(input_ids=masked, labels=tokens).loss  # ALLOCATES faulty
    loss.backward()
    return loss


total_loss = torch.tensor(0.0)
for step in itertools.count(1):
    total_loss += training_step(torch.randint(4, 200, (2, 16)))  # CULPRIT faulty
    optimizer.step()
    optimizer.zero_grad()
    if step % 100 == 0:
        mean_loss = total_loss.item() / step
    time.sleep(0.06)
