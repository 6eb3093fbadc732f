"""Image reliance: which rows get wrong images, the estimate, and what is said of it."""
