"""The demo's tools, which are copied into its challenge's folder."""
