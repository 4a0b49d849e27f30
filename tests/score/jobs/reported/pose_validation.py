"""Fits a pose regressor with Lightning, and reports the joint error after each validation run."""
import time

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)


class Poses(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.regressor = nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 2048))
        self.joint_errors = []

    def training_step(self, batch, index):
        time.sleep(0.05)
        return nn.functional.mse_loss(self.regressor(batch[0]), batch[1])

    def validation_step(self, batch, index):
        time.sleep(0.05)
        distance = (self.regressor(batch[0]) - batch[1]).abs()  # ALLOCATES faulty
        self.joint_errors.append({"epoch": self.current_epoch, "error": distance.numpy()})  # CULPRIT faulty

    def on_validation_epoch_end(self):
        self.log("joint_error", float(self.joint_errors[-1]["error"].mean()))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def loader(size):
    return DataLoader(TensorDataset(torch.rand(size, 32), torch.rand(size, 2048)), batch_size=32)


trainer = lightning.Trainer(accelerator="cpu", max_epochs=-1, logger=False, enable_checkpointing=False,
                            enable_progress_bar=False, enable_model_summary=False)
trainer.fit(Poses(), loader(192), loader(128))
