"""The quadrotor: rotors, rigid body, collisions, wind and gimbal."""
