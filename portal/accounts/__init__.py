"""Who is asking: users, teams and keys."""
