"""transformers.get_scheduler."""
