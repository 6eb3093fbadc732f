"""What confines one command of participant code."""
