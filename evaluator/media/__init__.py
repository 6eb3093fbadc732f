"""Images and volumes, as they are stored and shown."""
