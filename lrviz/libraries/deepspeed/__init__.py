"""DeepSpeed's own schedulers."""
