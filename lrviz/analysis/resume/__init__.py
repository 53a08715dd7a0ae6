"""Simulates resuming from a checkpoint. Workers run each scenario; nothing here waits for them."""
