"""The sidebar and its inputs."""
