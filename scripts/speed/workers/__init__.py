"""Scripts that `run_worker` runs in a separate process, to measure peak memory or to use another environment."""
