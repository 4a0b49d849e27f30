"""Validates a land cover model in rounds, with metrics that keep a round's predictions until they
are reset."""
import time

import torch
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAveragePrecision, MulticlassJaccardIndex

torch.set_num_threads(1)
model = torch.nn.Conv2d(4, 5, 3, padding=1).eval()
metrics = MetricCollection({
    "overlap": MulticlassJaccardIndex(5, average=None),
    "precision": MulticlassAveragePrecision(5),
})

while True:
    with torch.no_grad():
        for _ in range(16):
            tiles, cover = torch.rand(2, 4, 64, 64), torch.randint(5, (2, 64, 64))
            metrics.update(model(tiles).softmax(1), cover)
            time.sleep(0.08)
    scores = metrics.compute()
    metrics.reset()
