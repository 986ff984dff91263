"""What all stored files have in common: they are whole or absent, typed and versioned."""
