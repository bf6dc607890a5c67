"""A real flight's record: drawn, played to a stack again, or made into a scenario."""
