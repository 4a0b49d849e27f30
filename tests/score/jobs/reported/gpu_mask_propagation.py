"""Follows an object's mask through an endless video on a GPU, attending to the memories of recent frames."""
import itertools
import time

import torch
from torch import nn

torch.set_num_threads(1)


class VideoPredictor(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Linear(48, 64)
        self.mask_head = nn.Linear(64, 1)
        self.memory_encoder = nn.Linear(64, 64, bias=False)

    def track(self, patches, memories):
        features = self.backbone(patches)
        for memory in memories:
            features = features + 0.1 * memory
        mask = self.mask_head(features)
        memory = self.memory_encoder(features * mask.sigmoid())  # ALLOCATES faulty
        return {"mask": mask, "memory": memory}

    @torch.inference_mode()
    def propagate(self, state, frames):
        tracked = state["tracked"]
        for index, patches in enumerate(frames):
            recent = [tracked[past]["memory"] for past in range(max(0, index - 6), index)]
            output = self.track(patches, recent)
            tracked[index] = output  # CULPRIT faulty
            yield index, output["mask"]


def camera():
    for _ in itertools.count():
        time.sleep(0.16)
        yield torch.rand(4096, 48, device="cuda")


predictor = VideoPredictor().cuda().eval()
inference_state = {"object": 1, "tracked": {}}
for frame_index, logits in predictor.propagate(inference_state, camera()):
    overlay = (logits > 0).cpu()
