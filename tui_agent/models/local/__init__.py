"""The built-in model, served from this computer."""
