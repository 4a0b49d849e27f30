"""Tokenizes a stream of social media posts, full of links and handles, and scores each for spam."""
import random
import time

COMMON = "the a new look at this today and we love it so much read more here".split()


class Vocabulary:
    def __init__(self):
        self.lexemes = {}

    def lookup(self, word):
        lexeme = self.lexemes.get(word)
        if lexeme is None:
            lexeme = {"lower": word.lower(), "suffix": word[-3:], "link": "://" in word}  # ALLOCATES faulty
            self.lexemes[word] = lexeme  # CULPRIT faulty
        return lexeme


class Pipeline:
    def __init__(self):
        self.vocabulary = Vocabulary()

    def __call__(self, text):
        return [self.vocabulary.lookup(word) for word in text.split()]  # CULPRIT faulty


def next_post():
    words = " ".join(random.choices(COMMON, k=10))
    return f"@user{random.getrandbits(40):x} {words} https://short.example/{random.getrandbits(64):x}"


pipeline = Pipeline()
flagged = 0
while True:
    for _ in range(130):
        tokens = pipeline(next_post())
        flagged += sum(token["link"] for token in tokens) / len(tokens) > 0.08
    time.sleep(0.05)
