"""The live view of `testbed run --view`."""
