"""Single-object trackers: OSSL, and adapters for others. Nothing here imports the simulator."""
