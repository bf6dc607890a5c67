"""Seeded worlds: roads, scenery, and the paths of everything that moves. Plain arrays, with no OpenGL."""
