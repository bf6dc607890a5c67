"""A node that flies east and up, and prints what it is told. Its arguments say how: see the tests."""

import json
import math
import os
import sys
from contextlib import suppress

import numpy as np
import rclpy
from geometry_msgs.msg import PolygonStamped, PoseStamped, QuaternionStamped, TwistStamped
from nav_msgs.msg import Odometry, Path
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, Range
from std_msgs.msg import Header

from testbed.core.geometry import from_euler, to_matrix

rclpy.init()
node = rclpy.create_node("theirs", parameter_overrides=[Parameter("use_sim_time", value=True)])
velocity = node.create_publisher(TwistStamped, "/drone/velocity", qos_profile_sensor_data)
gimbal = node.create_publisher(QuaternionStamped, "/gimbal/cmd", 10)
heard = {}


def turned(pose, vector):
    return (to_matrix([getattr(pose.orientation, axis) for axis in "wxyz"]) @ vector).tolist()


def command(stamp):
    header = Header(stamp=stamp, frame_id="odom")
    twist, pointing = TwistStamped(header=header), QuaternionStamped(header=header)
    twist.twist.linear.x, twist.twist.linear.z, twist.twist.angular.z = 3.0, 1.0, 0.2
    q = pointing.quaternion
    q.w, q.x, q.y, q.z = from_euler(0, math.radians(-10), 0)
    velocity.publish(twist)
    gimbal.publish(pointing)


def on_image(image):
    if len(heard) == len(TOPICS):
        odometry, k, depth = heard["odom"], heard["camera/camera_info"].k, heard["depth/image_raw"]
        pose, moving = odometry.pose.pose, odometry.twist.twist.linear
        x, y = np.mean([(point.x, point.y) for point in heard["target/first_box"].polygon.points], axis=0)
        ray = ((x - k[2]) / k[0], (y - k[5]) / k[4], 1)
        links = {each.header.frame_id: each.pose for each in heard["tf"].poses}
        body, metres = links["odom base_link"], np.frombuffer(depth.data, "<f4").reshape(depth.height, -1)
        told = {
            "position": [pose.position.x, pose.position.y, pose.position.z],
            "velocity": turned(pose, (moving.x, moving.y, moving.z)),
            "turning": odometry.twist.twist.angular.z,
            "to the box": turned(heard["camera/pose"].pose, ray),
            "by tf": turned(body, turned(links["base_link camera_optical"], ray)),
            "depth ahead": turned(links["base_link depth_optical"], (0, 0, 1)),
            "range below": turned(links["base_link range_finder"], (1, 0, 0)),
            "range": heard["range"].range,
            "depth": float(np.nanmedian(metres[-1])),
            "colour": np.frombuffer(image.data, np.uint8).reshape(-1, 3).mean(axis=0).tolist(),
            "age": (node.get_clock().now() - rclpy.time.Time.from_msg(image.header.stamp)).nanoseconds / 1e9,
            "domain": os.environ["ROS_DOMAIN_ID"],
        }
        print(json.dumps(told))
    if "timer" not in sys.argv:
        command(image.header.stamp)


TOPICS = {"odom": Odometry, "camera/pose": PoseStamped, "camera/camera_info": CameraInfo, "tf": Path}
TOPICS |= {"depth/image_raw": Image, "range": Range, "target/first_box": PolygonStamped}
for topic, kind in TOPICS.items():
    node.create_subscription(kind, topic, lambda message, topic=topic: heard.update({topic: message}), 10)
node.create_subscription(Image, "/drone/image", on_image, qos_profile_sensor_data)
if "timer" in sys.argv:
    node.create_timer(0.05, lambda: heard and command(node.get_clock().now().to_msg()))
with suppress(KeyboardInterrupt):
    rclpy.spin(node)
