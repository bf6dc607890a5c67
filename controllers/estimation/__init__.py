"""Where the target is in the world, from late boxes and telemetry."""
