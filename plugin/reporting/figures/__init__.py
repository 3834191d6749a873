"""The figures that compare layers, checkpoints and leaderboard ranks."""
