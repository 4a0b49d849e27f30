"""Streams a text corpus through a near-duplicate filter, after a look at the first item to learn
its format."""
import itertools
import os
import random
import time
import zlib

WORDS = ["".join(random.choices("abcdefghijklmnop", k=random.randint(3, 11))) for _ in range(4000)]
LINES = [" ".join(random.choices(WORDS, k=30)) for _ in range(2000)]


def read_corpus():
    for number in itertools.count():
        text = "\n".join(random.choices(LINES, k=random.randint(20, 100)))  # ALLOCATES faulty
        yield number, text
        time.sleep(0.005)


class Deduplicator:
    def __init__(self):
        self.buckets = bytearray(2**16)

    def is_new(self, text):
        signature = min(zlib.crc32(line.encode()) for line in text.split("\n"))
        bucket = signature % len(self.buckets)
        seen, self.buckets[bucket] = self.buckets[bucket], 1
        return not seen

    def mark(self, corpus):
        corpus, lookahead = itertools.tee(corpus)  # CULPRIT faulty
        if isinstance(next(lookahead), str):  # CULPRIT faulty
            corpus = enumerate(corpus)
        for number, text in corpus:
            yield number, self.is_new(text)


with open(os.devnull, "w") as mask:
    for document, keep in Deduplicator().mark(read_corpus()):
        print(document, keep, file=mask)
