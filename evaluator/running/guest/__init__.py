"""Programs that run inside the sandbox. They need none of our packages."""
