"""The camera: mount, lens and sensor, and the truth and attributes of each frame."""
