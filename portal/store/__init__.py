"""Everything that a portal keeps: tables, their migrations, and files."""
