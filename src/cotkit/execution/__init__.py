"""One way to run many rows: concurrency, failures and progress."""
