"""What a depth camera has shown of the space around the drone, and staying clear of it."""
