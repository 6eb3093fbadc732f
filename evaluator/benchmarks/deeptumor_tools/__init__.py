"""The tools of DeepTumorVQA's agent tracks. An import copies them into the challenge's folder."""
