"""What each check looks for."""
