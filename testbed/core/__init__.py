"""What every other package needs: errors, geometry, plug-in loading and seeds."""
