"""Scenario files: their schema, and reading them with errors that point at the line."""
