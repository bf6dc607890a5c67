"""A user's own 3D model, from its file to coloured triangles on the testbed's axes."""
