"""Rendered chases as benchmark folders."""
