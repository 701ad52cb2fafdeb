"""Playing a scenario: its events, the agent, the user, and the environment that answers calls."""
