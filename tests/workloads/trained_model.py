"""A Hugging Face Trainer after a few steps of AdamW, beside pandas and Arrow. Prints their own sizes."""
import json
import os
import sys

import numpy
import pandas
import pyarrow
import torch
import transformers

model = transformers.BertForSequenceClassification(
    transformers.BertConfig(
        hidden_size=512, num_hidden_layers=6, num_attention_heads=8, intermediate_size=2048
    )
)
samples = [{"input_ids": torch.randint(30000, (16,)), "labels": number % 2} for number in range(8)]


class Pause(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **k):
        if "pause" in sys.argv:
            print("ready", os.getpid(), flush=True)
            sys.stdin.readline()


trainer = transformers.Trainer(
    model,
    callbacks=[Pause()],
    train_dataset=samples,
    args=transformers.TrainingArguments(
        sys.argv[1],
        max_steps=2,
        optim="adamw_torch",
        use_cpu=True,
        report_to=[],
        save_strategy="no",
        disable_tqdm=True,
    ),
)
trainer.train()

frame = pandas.DataFrame({"price": numpy.ones(6_000_000), "count": numpy.ones(6_000_000, numpy.int32)})
labels = pandas.Series([f"{number:047}" for number in range(500_000)], dtype=object)
table = pyarrow.table({"id": pyarrow.array(range(8_000_000))})

moments = [value for state in trainer.optimizer.state.values() for value in state.values()]
print("ready", os.getpid(), flush=True)
print("sizes", json.dumps({
    "model": sum(parameter.nbytes for parameter in model.parameters()),
    "trainer.optimizer": sum(moment.nbytes for moment in moments),
    "frame": int(frame.memory_usage().sum()),
    "labels": int(labels.memory_usage(deep=True)),
    "table": table.nbytes,
}), flush=True)
del moments
print("done", flush=True)
sys.stdin.readline()
