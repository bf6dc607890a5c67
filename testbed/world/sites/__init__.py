"""Worlds from the user's own track, map and elevation model."""
