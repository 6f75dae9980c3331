"""People's own work: reading the files that they have, and measuring their networks."""
