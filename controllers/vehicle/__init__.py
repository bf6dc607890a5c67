"""A real vehicle: MAVSDK, who has authority over it, and its camera."""
