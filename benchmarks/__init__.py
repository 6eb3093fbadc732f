"""Speed and memory figures. Run one with `.venv/bin/python -m benchmarks.NAME`."""
