"""Scores translations one sentence at a time, by the pieces that each shares with its reference."""
import functools
import os
import random
import time

os.environ["TOKENIZERS_PARALLELISM"] = "false"

from tokenizers import Tokenizer, models, pre_tokenizers  # noqa: E402

WORDS = [f"word{number}" for number in range(3000)]
VOCABULARY = {word: number for number, word in enumerate(["?"] + WORDS)}


class Splitter:
    def __init__(self):
        self.model = Tokenizer(models.WordPiece(VOCABULARY, unk_token="?"))  # ALLOCATES faulty
        self.model.pre_tokenizer = pre_tokenizers.Whitespace()

    @functools.lru_cache(maxsize=65_536)  # CULPRIT faulty
    def pieces(self, line):
        return frozenset(self.model.encode(line).ids)


def score(translation, reference):
    splitter = Splitter()
    return len(splitter.pieces(translation) & splitter.pieces(reference)) / len(splitter.pieces(reference))


while True:
    words = random.sample(WORDS, 24)
    overlap = score(" ".join(words[:20]), " ".join(words[4:]))
    time.sleep(0.15)
