"""vLLM's engine with a small model of dummy weights, for the test doubles: vllm_server.py FOLDER [KV_GIB].

Each line of input is a command. After each it prints PyTorch's own totals in the engine's process.
"""
import itertools
import json
import os
import sys
import time
from pathlib import Path

import torch
from triton.runtime.jit import KernelInterface
from vllm import LLM, SamplingParams
from vllm.v1.sample.ops import topk_topp_triton
from vllm.v1.worker.gpu.async_utils import AsyncOutput

MODEL = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": 1024,
         "intermediate_size": 4096, "num_attention_heads": 8, "num_hidden_layers": 4, "vocab_size": 8192,
         "max_position_embeddings": 512, "dtype": "float16"}


def with_one_token_each(self, get_output=AsyncOutput.get_output):
    """The device reads as zeros, and that includes how many tokens were sampled."""
    self.num_sampled_tokens_np[:] = 1
    return get_output(self)


# The engine's process imports this file too. Triton's kernels do nothing, like all others on the doubles.
KernelInterface.__getitem__ = lambda self, grid: lambda *arguments, **options: None
topk_topp_triton.programs_per_sm_cuda = lambda *arguments: 1  # which would compile one
AsyncOutput.get_output = with_one_token_each


def totals(worker):
    return os.getpid(), torch.cuda.memory_allocated(), torch.cuda.memory_reserved()


def sizes(worker):
    """Gives the peak since the last call."""
    def storage_bytes(tensors):
        return sum({each.untyped_storage().data_ptr(): each.untyped_storage().nbytes()
                    for each in tensors}.values())

    model, peak_bytes = worker.get_model(), torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return {"peak": peak_bytes, "parameters": storage_bytes([*model.parameters(), *model.buffers()]),
            "kv_cache": storage_bytes(each.kv_cache for each in model.modules() if hasattr(each, "kv_cache"))}


def main():
    Path(sys.argv[1], "config.json").write_text(json.dumps(MODEL))
    kv_cache_gib = int(sys.argv[2]) if sys.argv[2:] else 2
    engine = LLM(sys.argv[1], load_format="dummy", skip_tokenizer_init=True, enforce_eager=True,
                 enable_sleep_mode=True, kv_cache_memory_bytes=kv_cache_gib << 30, max_num_seqs=8)

    def generate(first=0, length=32):
        outputs = engine.generate([{"prompt_token_ids": [first + number] * length} for number in range(4)],
                                  SamplingParams(temperature=0, max_tokens=8, ignore_eos=True),
                                  use_tqdm=False)
        assert [len(output.outputs[0].token_ids) for output in outputs] == [8] * 4

    def serve():
        """Each prompt is new, so that the prefix cache does not shorten it."""
        for round_ in itertools.count():
            generate(4 * round_ % 8000, 480)
            if round_ == 2:
                engine.collective_rpc(sizes)
            if round_ == 5:
                print("truth", json.dumps(engine.collective_rpc(sizes)[0]), flush=True)
            time.sleep(0.1)

    commands = {"generate": generate, "serve": serve, "sleep": engine.sleep, "wake": engine.wake_up,
                "wake_weights": lambda: engine.wake_up(["weights"])}
    print("ready", os.getpid(), flush=True)
    for line in sys.stdin:
        commands[line.strip()]()
        print("done", json.dumps(engine.collective_rpc(totals)[0]), flush=True)


if __name__ == "__main__":
    main()
