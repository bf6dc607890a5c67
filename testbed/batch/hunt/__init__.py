"""`testbed hunt`: a search of seeds and settings for failures that are fair, distinct and repeatable."""
