"""What a test set can tell, and what it gives away."""
