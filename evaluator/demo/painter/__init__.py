"""The bundled repo for the second task."""
