"""What the notebooks call: each chapter's tables and computed sentences. It is not part of the public API."""
