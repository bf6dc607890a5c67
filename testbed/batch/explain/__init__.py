"""`testbed explain`: a failed run, flown again with one thing made easy at a time."""
