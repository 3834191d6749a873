"""The leaderboard's 15 `Marques2020` grating benchmarks, with Brain-Score's stimuli, unit selection and rates."""
