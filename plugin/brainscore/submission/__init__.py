"""Leaderboard submissions: plugins that run without striate, and their validation."""
