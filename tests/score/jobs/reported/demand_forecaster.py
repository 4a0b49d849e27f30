"""Trains a demand forecaster with Lightning on an endless stream, and gathers each step's log for
the epoch's end."""
import time

import lightning
import torch
from torch import nn

torch.set_num_threads(1)


class Sales(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            time.sleep(0.18)
            yield torch.randn(64, 48), torch.randn(64, 6)


class Forecaster(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(48, 48)
        self.head = nn.Linear(48, 6)
        self.step_logs = []

    def interpret(self, history, queries):
        attention = (queries[:, :, None] * history[:, None, :]).softmax(-1)  # ALLOCATES faulty
        return attention.mean((0, 1))  # CULPRIT faulty

    def training_step(self, batch, index):
        history, future = batch
        queries = self.query(history)
        loss = nn.functional.l1_loss(self.head(queries.relu()), future)
        log = {"loss": loss, "samples": len(history),
               "attention": self.interpret(history, queries)}  # CULPRIT faulty
        self.step_logs.append(log)  # CULPRIT faulty
        return loss

    def on_train_epoch_end(self):
        self.log("peak_attention", torch.stack([log["attention"] for log in self.step_logs]).max())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, logger=False, enable_checkpointing=False,
                            enable_progress_bar=False, enable_model_summary=False)
trainer.fit(Forecaster(), torch.utils.data.DataLoader(Sales(), batch_size=None))
