"""The operator's API, /api/v1."""
