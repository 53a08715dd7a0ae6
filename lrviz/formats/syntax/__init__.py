"""Text, YAML, JSON, shell and placeholders, whatever they describe."""
