"""A user's own stack behind the seam: a Python class, ROS 2 nodes, or a program that speaks MAVLink."""
