"""What can be learnt from curves, and workspaces derived from others."""
