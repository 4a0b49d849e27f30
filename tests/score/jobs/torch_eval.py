"""Evaluates an encoder again and again, in plain PyTorch: torch_eval.py MODE."""
import sys
import time

import torch

MODE = sys.argv[1]
encoder = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).eval()
scores = {"mean": [], "spread": []}


def evaluate(batches):
    embeddings = []
    for _ in range(batches):
        batch = torch.randn(8, 48, 64)
        if MODE == "with_gradients":
            scores["mean"].append(encoder(batch).mean())  # CULPRIT with_gradients
        else:
            with torch.no_grad():
                embeddings.append(encoder(batch))
        time.sleep(0.06)
    return torch.cat(embeddings).std().item() if embeddings else 0.0


for _ in range(10):
    scores["spread"].append(evaluate(380))
