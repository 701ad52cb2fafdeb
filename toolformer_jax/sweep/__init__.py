"""One config, several models, a resumable run each, and one report."""
