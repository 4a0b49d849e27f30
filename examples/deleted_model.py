"""Trains for one step on a GPU and deletes its model, but the memory does not come back."""
import gc
import os
import time

import torch

model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, device="cuda") for _ in range(16)))
optimizer = torch.optim.AdamW(model.parameters())
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=10)
model(torch.ones(8, 4096, device="cuda")).sum().backward()
optimizer.step()

del model
gc.collect()
torch.cuda.empty_cache()
print("ready", os.getpid(), flush=True)
time.sleep(600)
