"""vLLM's engine inside the user's own process, for the test doubles: vllm_unload.py FOLDER.

Each line of input is a statement. After each it prints PyTorch's own totals.
"""
import json
import os
import sys

os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
import torch  # noqa: E402
from vllm import LLM, SamplingParams  # noqa: E402
from vllm_server import MODEL  # noqa: E402


def load():
    made = LLM(sys.argv[1], load_format="dummy", skip_tokenizer_init=True, enforce_eager=True,
               kv_cache_memory_bytes=2 << 30, max_num_seqs=8)
    made.generate([{"prompt_token_ids": [1] * 32}], SamplingParams(temperature=0, max_tokens=8),
                  use_tqdm=False)
    return made


with open(f"{sys.argv[1]}/config.json", "w") as config:
    json.dump(MODEL, config)
print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    exec(line)
    print("done", json.dumps([torch.cuda.memory_allocated(), torch.cuda.memory_reserved()]), flush=True)
