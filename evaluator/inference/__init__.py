"""Running a Hugging Face model on a benchmark's own files, with no portal."""
