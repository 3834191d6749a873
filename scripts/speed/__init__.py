"""Speed and memory benchmarks, each beside its peer in the same run. `make speed` runs them; pytest does not."""
