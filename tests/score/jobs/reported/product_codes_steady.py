"""Tokenizes product codes that never repeat, with a BPE model whose cache of words has a fixed capacity."""
import os
import random
import string
import time

os.environ["TOKENIZERS_PARALLELISM"] = "false"

from tokenizers import Tokenizer, models, pre_tokenizers  # noqa: E402

LETTERS = string.ascii_uppercase + string.digits
merges = [(first, second) for first in LETTERS[:12] for second in LETTERS]
pieces = list(LETTERS) + [first + second for first, second in merges]
tokenizer = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, merges))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()

while True:
    codes = [os.urandom(random.randrange(8, 24)).hex().upper() for _ in range(150)]
    length = len(tokenizer.encode(" ".join(codes)).ids)
    time.sleep(0.05)
