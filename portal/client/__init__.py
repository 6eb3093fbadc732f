"""The participant's and the runner's end of the API."""
