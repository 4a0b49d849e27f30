"""Hugging Face's Trainer on a small GPT-2: hf_trainer.py MODE."""
import sys
import tempfile
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

MODE = sys.argv[1]
torch.set_num_threads(1)


class Texts(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return torch.randint(5, 2000, (64,))


def collate(rows):
    ids = torch.stack(rows)[:, :int(torch.randint(32, 64, ()))]
    return {"input_ids": ids, "labels": ids}


class Recording(Trainer):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.losses, self.seen_logits, self.first_tokens = [], [], []

    def compute_loss(self, model, inputs, return_outputs=False, **_):
        outputs = model(**inputs)
        if MODE == "kept_logits":
            self.seen_logits.append(outputs.logits.detach()[:1].clone())  # CULPRIT kept_logits
        elif MODE == "kept_views":
            self.first_tokens.append(outputs.logits.detach()[0, 0])  # CULPRIT kept_views
        elif MODE == "kept_loss":
            self.losses.append(outputs.loss)  # CULPRIT kept_loss
        else:
            self.losses.append(outputs.loss.item())
        return (outputs.loss, outputs) if return_outputs else outputs.loss


class Pace(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        time.sleep(0.08)


model = GPT2LMHeadModel(GPT2Config(vocab_size=2000, n_positions=64, n_embd=128, n_layer=2, n_head=4,
                                   use_cache=False, bos_token_id=1, eos_token_id=2))
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder, max_steps=3000, per_device_train_batch_size=4, report_to=[], disable_tqdm=True, use_cpu=True,
        logging_steps=10, eval_strategy="steps" if MODE == "evaluating" else "no", eval_steps=40,
        save_strategy="steps" if MODE == "saving" else "no", save_steps=50, save_total_limit=1,
        remove_unused_columns=False, dataloader_num_workers=2 if MODE == "saving" else 0)
    trainer = Recording(model=model, args=arguments, train_dataset=Texts(4000), eval_dataset=Texts(64),
                        data_collator=collate, callbacks=[Pace()])
    trainer.train()
