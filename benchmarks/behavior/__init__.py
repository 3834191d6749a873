"""Benchmarks that compare a model's classification choices and errors with those of humans."""
