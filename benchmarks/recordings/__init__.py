"""Reads a user's responses and images, and turns them into a benchmark.

    source → readers/ → join → pivot → validation/ → session_builder → custom_benchmark

A reader converts one format into labelled data. `join` matches labelled rows to images or units, for responses and
for every side input. `pivot` arranges the rows as images × units × repeats × time bins. `validation` then checks that
the values fit that reading, and `session_builder` makes a `Recording` of each session.

`RoleAssignments` records the role of every column, variable and axis. A role is inferred only when no other reading
fits. Otherwise `AmbiguousInputError` lists the options that select each reading.
"""
