"""The jobs of the scoreboard, and the right answer for each. The answers are model-labelled."""
from dataclasses import dataclass, replace
from pathlib import Path

import reported_last
import reported_later
from reported import REPORTED

FOLDER = Path(__file__).resolve().parent
# Most jobs are recorded from their start, and then attached to again.
ATTACHES = ("start", "late")
# The rules were changed until the first passed, mended after a look at the second, and frozen for the third.
GROUPS = TUNED, STUDIED, HELD_OUT = ("Tuned on", "Studied", "Held out")


@dataclass(frozen=True)
class Job:
    command: str  # a script in jobs/, and its arguments; the last of them is its mode
    cause: str = ""  # empty for a healthy job
    holder: str = ""  # the end of its name; empty if there is none to find
    group: str = TUNED
    environment: str = "ml"  # or "tensorflow", or "gpu" for PyTorch on the doubles
    option: str = ""  # of the tool
    attaches: tuple[str, ...] = ATTACHES
    is_long: bool = False

    @property
    def words(self) -> list[str]:
        return self.command.split()

    def recording(self, attach: str) -> Path:
        name = "-".join(self.words).replace(".py", "").replace("/", "-") + self.option[1:]
        return FOLDER / "recordings" / f"{name}-{attach}.rec"


def long_run(mode: str, holder: str = "", option: str = "") -> Job:
    return Job(f"slow_service.py {mode}", "container" if holder else "", holder, option=option,
               attaches=("late",), is_long=True)


JOBS = [
    Job("hf_trainer.py plain"),
    Job("hf_trainer.py evaluating"),
    Job("hf_trainer.py saving"),
    Job("hf_trainer.py kept_logits", "container", "seen_logits"),
    Job("hf_trainer.py kept_views", "view", "first_tokens"),
    Job("hf_trainer.py kept_loss", "autograd_graph", "losses"),
    Job("lightning_fit.py workers"),
    Job("lightning_fit.py cleared"),
    Job("lightning_fit.py bank"),
    Job("lightning_fit.py never_cleared", "container", "all_features"),
    Job("lightning_fit.py summed_metric", "autograd_graph", "drift"),
    Job("lightning_fit.py hooks", "container", "_forward_hooks"),
    Job("web_server.py gunicorn plain"),
    Job("web_server.py uvicorn lru"),
    Job("web_server.py uvicorn deleted_uploads"),
    Job("web_server.py gunicorn cache", "container", "answers"),
    Job("web_server.py uvicorn errors", "exception", "failures"),
    Job("web_server.py uvicorn executors", "threads"),
    Job("web_server.py uvicorn uploads", "tmpfs_files"),
    Job("pandas_etl.py plain"),
    Job("pandas_etl.py window"),
    Job("pandas_etl.py young_cycles"),
    Job("pandas_etl.py kept_frames", "container", "frames"),
    Job("pandas_etl.py kept_tables", "container", "tables"),
    Job("pandas_etl.py concat", "container", "everything"),
    Job("jax_steps.py padded"),
    Job("jax_steps.py buckets"),
    Job("jax_steps.py every_shape", "compile_cache"),
    Job("jax_steps.py kept_weights", "container", "history"),
    Job("jax_steps.py kept_batches", "container", "batches"),
    Job("tf_data.py shuffled", environment="tensorflow"),
    Job("tf_data.py retraced", "compile_cache", environment="tensorflow"),
    Job("tf_data.py kept_tensors", "container", "examples", environment="tensorflow"),
    Job("inference.py closed_helpers"),
    Job("inference.py kept_values", "container", "values"),
    Job("inference.py kept_polars", "container", "results"),
    Job("inference.py helpers", "processes"),
    Job("large_data_set.py plain", attaches=("late",)),
    Job("large_data_set.py kept_arrays", "container", "features", attaches=("late",)),
    Job("large_data_set.py kept_views", "view", "features", attaches=("late",)),
    Job("large_data_set.py kept_objects", "container", "summaries", attaches=("late",)),
    Job("torch_eval.py per_epoch", group=STUDIED),
    Job("web_server.py gunicorn lru", group=STUDIED),
    Job("torch_eval.py with_gradients", "autograd_graph", "scores['mean']", group=STUDIED),
    Job("tf_data.py kept_arrays", "container", "arrays", group=STUDIED, environment="tensorflow"),
    Job("web_server.py gunicorn uploads", "tmpfs_files", group=STUDIED),
    long_run("trickle", "requests"),
    long_run("under_swings", "summaries"),
    long_run("under_swings", "summaries", "--standby"),
    long_run("under_swings", "summaries", "--no-probes"),
    long_run("each_minute", "snapshots"),
    long_run("each_minute", "snapshots", "--standby"),
    long_run("at_random", "shards"),
    long_run("sawtooth", "leftovers"),
    long_run("late", "retries"),
    long_run("stops", "imported"),
    long_run("swings"),
    long_run("flushed"),
]
JOBS += [replace(job, option=option, attaches=("late",)) for option in ("--standby", "--no-probes")
         for job in JOBS if job.command in ("pandas_etl.py plain", "pandas_etl.py kept_frames",
                                            "jax_steps.py kept_weights", "torch_eval.py with_gradients")]
for script, environment, cause, holder, _ in REPORTED:
    JOBS += [Job(f"{script} faulty", cause, holder, STUDIED, environment),
             Job(f"{script} fixed", group=STUDIED, environment=environment, attaches=("start",))]
for group, jobs in (STUDIED, reported_later), (HELD_OUT, reported_last):
    JOBS += [Job(f"{script} faulty", cause, holder, group, environment)
             for script, environment, cause, holder, _ in jobs.LEAKING]
    JOBS += [Job(f"{script} fixed", group=group, environment=environment, attaches=("start",))
             for script, environment, _ in jobs.HEALTHY]
