"""Jobs in Hugging Face Sandboxes: one machine online for the rehearsal, and one offline for the run."""
