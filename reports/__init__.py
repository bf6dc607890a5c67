"""The run record, its scores and its report."""
