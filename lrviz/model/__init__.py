"""Workspaces, schedules and curves as frozen data. Nothing here touches a framework."""
