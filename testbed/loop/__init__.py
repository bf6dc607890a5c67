"""The stepping core, and a whole run on it."""
