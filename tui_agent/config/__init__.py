"""Settings, keys and trust, and where each comes from."""
