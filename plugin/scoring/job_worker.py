"""The worker process of `local_jobs`. Its one argument is the file descriptor of its connection to the parent."""

import gc
import sys
from multiprocessing.connection import Connection

import cloudpickle

from striate.model_zoo.utils.allocator import keep_freed_memory
from striate.scoring.jobs import call_job_function


def serve_jobs(connection: Connection) -> None:
    """Call each function that `connection` receives and send its outcome back, until the parent closes it."""
    while True:
        try:
            payload = connection.recv_bytes()
        except EOFError:
            return
        outcome = call_job_function(cloudpickle.loads(payload))
        connection.send_bytes(cloudpickle.dumps(outcome))
        _release_memory()


def _release_memory() -> None:
    """Free the last job's network, and return its GPU memory, which other workers on that GPU may need."""
    gc.collect()  # a network may be in a reference cycle
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


if __name__ == "__main__":
    keep_freed_memory()
    serve_jobs(Connection(int(sys.argv[1])))
