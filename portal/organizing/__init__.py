"""What only organizers do. Each action is written to the audit log."""
