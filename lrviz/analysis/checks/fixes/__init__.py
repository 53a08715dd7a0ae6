"""The changes that clear a warning."""
