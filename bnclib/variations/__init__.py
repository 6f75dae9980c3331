"""Other tasks and other learning rules, for the chapters that go beyond the paper. Nothing here is public API."""
