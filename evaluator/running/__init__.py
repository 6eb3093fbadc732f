"""Running a repo: fetch, install, rehearse and run. Nothing here ever loads a reference."""
