"""What can be read from English exactly: the values in a text, and the questions that it asks."""
