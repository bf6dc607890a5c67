"""A whole stack as a ROS 2 node that answers each frame. It needs rclpy and OpenCV, and nothing of the testbed.

testbed run day_chase --stack ros2 --launch "python3 examples/my_ros2_node.py"
"""

import json
import math
from contextlib import suppress

import numpy as np
import rclpy
from follow_me import FollowMe
from geometry_msgs.msg import Point32, PolygonStamped, PoseStamped, QuaternionStamped, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String


def nanoseconds(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def yaw_of(q):
    """ROS's yaw runs anticlockwise from east."""
    return math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y**2 + q.z**2))


def looking(q):
    """The pitch above the horizon and the yaw from north of an optical frame, which looks along its z."""
    east, north, up = 2 * (q.x * q.z + q.w * q.y), 2 * (q.y * q.z - q.w * q.x), 1 - 2 * (q.x**2 + q.y**2)
    return math.atan2(up, math.hypot(east, north)), math.atan2(east, north)


class Follower(Node):
    def __init__(self):
        super().__init__("follower")
        self.follow_me, self.newest = None, {}
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(String, "mission", self.on_mission, latched)
        topics = {"odom": Odometry, "camera/pose": PoseStamped, "camera/image_raw": Image}
        for topic, kind in (topics | {"testbed/sent": String}).items():
            self.create_subscription(kind, topic, lambda message, topic=topic: self.on_message(topic, message), 10)
        self.velocity = self.create_publisher(TwistStamped, "cmd_vel", 10)
        self.gimbal = self.create_publisher(QuaternionStamped, "gimbal/cmd", 10)
        self.box = self.create_publisher(PolygonStamped, "target/box", 10)  # for the box scores; a stack need not

    def on_mission(self, message):
        told = json.loads(message.data)
        self.follow_me = FollowMe(told["distance_m"], told["height_m"], told["camera"]["focal_px"], told["first_box"])

    def on_message(self, topic, message):
        """Topics overtake each other. Waiting for all that was sent before an image makes a run repeat exactly."""
        self.newest[topic] = message
        if self.follow_me and len(self.newest) == 4:
            sent = json.loads(self.newest["testbed/sent"].data)
            if all(nanoseconds(each) >= sent[name] for name, each in self.newest.items() if name in sent):
                del self.newest["testbed/sent"]
                self.answer(self.newest.pop("camera/image_raw"), self.newest["odom"], self.newest["camera/pose"].pose)

    def answer(self, image, odometry, pose):
        box = self.follow_me.find(np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3))
        camera = np.array((pose.position.y, pose.position.x, -pose.position.z)), *looking(pose.orientation)
        (north, east, down), pitch, yaw = self.follow_me.steer(nanoseconds(image) / 1e9, box, *camera)
        pitch, yaw = -pitch, math.pi / 2 - yaw  # ROS's pitch is positive downwards

        header = Header(stamp=image.header.stamp, frame_id="odom")
        seen, pointing, command = (kind(header=header) for kind in (PolygonStamped, QuaternionStamped, TwistStamped))
        corners = (box[:2], np.add(box[:2], box[2:])) if box else ()
        seen.polygon.points = [Point32(x=float(x), y=float(y)) for x, y in corners]
        q, (cp, cy), (sp, sy) = pointing.quaternion, np.cos((pitch / 2, yaw / 2)), np.sin((pitch / 2, yaw / 2))
        q.w, q.x, q.y, q.z = cp * cy, -sp * sy, sp * cy, cp * sy
        command.twist.linear.x, command.twist.linear.y, command.twist.linear.z = east, north, -down
        command.twist.angular.z = 2 * math.remainder(yaw - yaw_of(odometry.pose.pose.orientation), math.tau)
        self.box.publish(seen)
        self.gimbal.publish(pointing)
        self.velocity.publish(command)


rclpy.init()
with suppress(KeyboardInterrupt):
    rclpy.spin(Follower())
