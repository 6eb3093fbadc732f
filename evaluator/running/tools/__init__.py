"""The organizers' tools during a run: their process, the script's way to them, and the trajectory."""
