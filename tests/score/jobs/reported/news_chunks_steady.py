"""Tokenizes news articles and caches the analysis of the first hundred thousand distinct chunks of text."""
import random
import re
import time

PIECES = re.compile(r"\w+|[^\w\s]")


class Tokenizer:
    def __init__(self, limit=100_000):
        self.limit = limit
        self.cache = {}

    def __call__(self, text):
        tokens = []
        for chunk in text.split():
            pieces = self.cache.get(chunk)
            if pieces is None:
                pieces = [(piece, piece.istitle()) for piece in PIECES.findall(chunk)]
                if len(self.cache) < self.limit:
                    self.cache[chunk] = pieces
            tokens.extend(pieces)
        return tokens


def next_article():
    return " ".join(f"Name{random.getrandbits(32):x}, said today" for _ in range(1000))


tokenizer = Tokenizer()
while True:
    names = sum(capitalized for _, capitalized in tokenizer(next_article()))
    time.sleep(0.05)
