"""What the libraries' code exports share."""
