"""What the page knows of one visitor, and what it has asked the workers for."""
