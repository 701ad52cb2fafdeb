"""The Berkeley Function Calling Leaderboard's single-turn sets in Python, for any chat model."""
