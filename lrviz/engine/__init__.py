"""Traces plans in worker processes, so that no framework is ever imported here."""
