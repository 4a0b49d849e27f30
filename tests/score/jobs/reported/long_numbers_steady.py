"""Encodes long strings that never repeat, with a tokenizer whose word cache has a fixed capacity."""
import os
import random
import string
import time

os.environ["TOKENIZERS_PARALLELISM"] = "false"

from tokenizers import Tokenizer, models, pre_tokenizers  # noqa: E402


def load():
    pairs = [(first, second) for first in string.digits for second in string.digits]
    pieces = [*string.digits, *map("".join, pairs)]
    tokenizer = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, pairs))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


tokenizer = load()
while True:
    text = " ".join(str(random.getrandbits(600)) for _ in range(90))
    length = len(tokenizer.encode(text))
    time.sleep(0.08)
