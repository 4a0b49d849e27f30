"""ranked_job.py in two Ray actors: ray_ranks.py FOLDER FAULT...

As under Ray Train, each actor sees both GPUs, and gets its rank only after it has started.
"""
import os
import sys
from pathlib import Path

import ray

HERE = str(Path(__file__).parent)


@ray.remote(num_cpus=1)
class Trainer:
    def where(self):
        return os.getpid()

    def run(self, rank, modes):
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1",
                          MASTER_PORT="29500", CUDA_VISIBLE_DEVICES="0,1")
        sys.path.insert(0, HERE)
        from ranked_job import train
        train(rank, 2, rank, modes)


ray.init(num_cpus=2, object_store_memory=100 << 20, include_dashboard=False, log_to_driver=False,
         _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1])
actors = [Trainer.remote(), Trainer.remote()]
print("actors", *ray.get([actor.where.remote() for actor in actors]), flush=True)
sys.stdin.readline()
ray.get([actor.run.remote(rank, sys.argv[2:]) for rank, actor in enumerate(actors)])
