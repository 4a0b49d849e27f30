"""Checks a language model's JSON answers against a Pydantic model that is built for each question."""
import json
import time

from pydantic import Field, TypeAdapter, create_model

FIELDS = [f"finding_{number}" for number in range(24)]


class Parser:
    def __init__(self):
        self.validators = {}

    def parse(self, model, text):
        if model not in self.validators:
            self.validators[model] = TypeAdapter(model)  # CULPRIT faulty
        return self.validators[model].validate_json(text)


def answer_format():
    fields = {name: (str, Field(description=f"The text of {name}", max_length=200)) for name in FIELDS}
    return create_model("Answer", **fields)  # ALLOCATES faulty


parser = Parser()
while True:
    answer = parser.parse(answer_format(), json.dumps(dict.fromkeys(FIELDS, "nothing unusual")))
    time.sleep(0.035)
