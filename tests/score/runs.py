"""The jobs of the scoreboard, and the right answer for each. The answers are model-labelled."""
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
# Each job is recorded from its start, and then attached to again.
ATTACHES = ("start", "late")


@dataclass(frozen=True)
class Job:
    command: str  # a script in jobs/, and its arguments; the last of them is its mode
    cause: str = ""  # empty for a healthy job
    holder: str = ""  # the end of its name; empty if there is none to find
    held_out: bool = False  # no rule was changed for its sake

    @property
    def words(self) -> list[str]:
        return self.command.split()

    def recording(self, attach: str) -> Path:
        name = "-".join(self.words).replace(".py", "")
        return FOLDER / "recordings" / f"{name}-{attach}.rec"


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
    Job("tf_data.py shuffled"),
    Job("tf_data.py retraced", "compile_cache"),
    Job("tf_data.py kept_tensors", "container", "examples"),
    Job("inference.py closed_helpers"),
    Job("inference.py kept_values", "container", "values"),
    Job("inference.py kept_polars", "container", "results"),
    Job("inference.py helpers", "processes"),
    Job("torch_eval.py per_epoch", held_out=True),
    Job("web_server.py gunicorn lru", held_out=True),
    Job("torch_eval.py with_gradients", "autograd_graph", "scores['mean']", held_out=True),
    Job("tf_data.py kept_arrays", "container", "arrays", held_out=True),
    Job("web_server.py gunicorn uploads", "tmpfs_files", held_out=True),
]
