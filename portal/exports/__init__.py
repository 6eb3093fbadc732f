"""Files that leave the portal: tables, predictions and the report."""
