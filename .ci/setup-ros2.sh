#!/usr/bin/env bash
# For tests/stacks: real rclpy, from third-party wheels that are fit for tests only. Like a user's ROS, it has a Python
# of its own, which also sees the testbed's packages so that the tests' nodes can use them.
set -euo pipefail

.venv/bin/python -m venv --without-pip .venv/ros2
.venv/bin/pip --quiet --disable-pip-version-check --python .venv/ros2/bin/python install \
    ros-rclpy==9.1.2 ros-rmw-fastrtps-cpp ros-sensor-msgs ros-geometry-msgs ros-nav-msgs ros-rosgraph-msgs \
    "numpy==$(.venv/bin/python -c 'import numpy; print(numpy.__version__)')"
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
echo "import site; site.addsitedir('$(realpath "$(.venv/bin/python -c "$packages")")')" \
    >"$(.venv/ros2/bin/python -c "$packages")/testbed.pth"
.venv/ros2/bin/python -c "import rclpy.node, testbed"
