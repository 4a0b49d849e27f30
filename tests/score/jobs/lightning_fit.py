"""A small convolutional model under Lightning: lightning_fit.py MODE."""
import collections
import sys
import time

import lightning
import torch

MODE = sys.argv[1]
torch.set_num_threads(1)


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 8 * 300

    def __getitem__(self, index):
        return torch.rand(3, 32, 32), index % 10


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(torch.nn.Conv2d(3, 12, 3, padding=1), torch.nn.ReLU())
        self.head = torch.nn.Linear(12 * 32 * 32, 10)
        self.epoch_features, self.all_features, self.drift = [], [], 0
        self.bank = collections.deque(maxlen=1500)

    def training_step(self, batch, _):
        images, labels = batch
        features = self.body(images)  # ALLOCATES never_cleared
        if MODE == "cleared":
            self.epoch_features.append(features.detach())
        elif MODE == "never_cleared":
            self.all_features.append(features.detach())  # CULPRIT never_cleared
        elif MODE == "bank":
            self.bank.append(features.detach())
        elif MODE == "summed_metric":
            self.drift += self.body(images.flip(3)).std()  # CULPRIT summed_metric
        elif MODE == "hooks":
            kept = features.detach()
            self.head.register_forward_hook(lambda *_, kept=kept: None)  # CULPRIT hooks
        loss = torch.nn.functional.cross_entropy(self.head(features.flatten(1)), labels)
        self.log("loss", loss, on_epoch=True)
        time.sleep(0.06)
        return loss

    def on_train_epoch_end(self):
        self.epoch_features.clear()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


model = Model()
loader = torch.utils.data.DataLoader(Images(), batch_size=8, num_workers=2 if MODE == "workers" else 0)
lightning.Trainer(max_epochs=10, logger=False, enable_checkpointing=False,
                  enable_progress_bar=False).fit(model, loader)
