"""The libraries whose schedulers lrviz traces. Each has a folder, and a line in the registry."""
