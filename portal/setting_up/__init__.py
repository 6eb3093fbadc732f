"""Making a challenge in Admin. All of it ends in the challenge's own folder."""
