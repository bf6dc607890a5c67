"""The seam between the simulator and the stack under test, and one file for each kind of stack."""
