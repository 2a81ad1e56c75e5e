"""Code generated from proto/dragoman/v1/ by scripts/generate."""
