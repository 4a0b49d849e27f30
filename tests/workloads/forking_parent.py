"""Holds 400 MiB and never grows, while workers that share all of it come and go."""
import os
import random
import time

held, chance = b"\1" * (400 << 20), random.Random(1)
print("ready", flush=True)
while True:
    life_s = chance.choice([0, 0.02, 0.1, 0.7])
    for _ in range(2):
        if not os.fork():
            time.sleep(life_s)
            os._exit(0)
    os.wait()
    os.wait()
    time.sleep(chance.uniform(0, 0.1))
