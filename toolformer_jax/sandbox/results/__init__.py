"""What a run leaves: its folder, its rates and its report."""
