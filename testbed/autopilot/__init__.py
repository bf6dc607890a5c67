"""The embedded autopilot: the cascade, modes and failsafe of PX4, and the vehicle side of MAVLink."""
