"""The same jobs, done by each library. A module here runs in a worker process."""
