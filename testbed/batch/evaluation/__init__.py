"""Trackers on recorded footage: `testbed track` and `testbed eval`."""
