"""Measures how far each layer of a small GPT-2 moves when one word of a sentence is replaced."""
import itertools
import os
import time

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch  # noqa: E402
from transformers import GPT2Config, GPT2Model  # noqa: E402

torch.set_num_threads(1)
config = GPT2Config(vocab_size=500, n_positions=32, n_embd=64, n_layer=2, n_head=2,
                    bos_token_id=0, eos_token_id=0)
model = GPT2Model(config).eval()


def last_states(words):
    output = model(words, output_hidden_states=True, use_cache=False)  # ALLOCATES faulty  # CULPRIT faulty
    return [layer[0, -1] for layer in output.hidden_states]


def compare(distances):
    for trial in itertools.count():
        sentence = torch.randint(500, (1, 24))
        altered = sentence.clone()
        altered[0, trial % 24] = 1
        for depth, (first, second) in enumerate(zip(last_states(sentence), last_states(altered))):
            distances[trial % 24, depth] += (first - second).abs().sum() / 2  # CULPRIT faulty
        time.sleep(0.2)


distances = torch.zeros(24, config.n_layer + 1)
compare(distances)  # CULPRIT faulty
