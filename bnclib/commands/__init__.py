"""What each command does with its arguments. `cli` imports only the one that runs, so each loads only what it needs."""
