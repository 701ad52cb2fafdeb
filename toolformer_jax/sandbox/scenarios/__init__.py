"""The format of scenario files, and the built-in ones."""
