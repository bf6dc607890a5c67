"""The testbed's own stack as a ROS 2 node that answers each frame, for `own_stack.py` and the tests.

It knows only what the topics say. A twist has no acceleration, height or heading, so it works those into one as
PX4's default gains would. As in the built-in, its tracker stands for one on a thread of its own: the controller, which
costs nothing, gets each answer with the next frame.
"""

import json
import math
from contextlib import suppress

import numpy as np
import rclpy
from geometry_msgs.msg import Point32, PolygonStamped, QuaternionStamped, TwistStamped
from nav_msgs.msg import Odometry
from pydantic import TypeAdapter
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String

from testbed.controllers.registry import make_controller
from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import Mission, Sighting, VehicleState
from testbed.core.geometry import from_euler, to_euler, to_matrix, wrap
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box

VELOCITY_P, VELOCITY_I = np.array((1.8, 1.8, 4.0)), np.array((0.4, 0.4, 2.0))
HEIGHT_P, YAW_P = 1.0, 2.8
EPOCH_NS = 1000 * 10**9


def ns(stamp):
    return stamp.sec * 10**9 + stamp.nanosec


def seconds(stamp):
    return (ns(stamp) - EPOCH_NS) / 1e9


def from_ros(q):
    roll, pitch, yaw = to_euler((q.w, q.x, q.y, q.z))
    return from_euler(roll, -pitch, math.pi / 2 - yaw)


class Ours(Node):
    def __init__(self):
        super().__init__("ours")
        self.onboard, self.first_box, self.summed = None, None, np.zeros(3)
        self.waiting = {topic: [] for topic in ("odom", "gimbal/attitude", "camera/image_raw", "testbed/sent", "clock")}
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(String, "mission", self.on_mission, latched)
        for topic, kind in zip(self.waiting, (Odometry, QuaternionStamped, Image, String, Clock), strict=True):
            self.create_subscription(kind, topic, lambda message, topic=topic: self.hear(topic, message), 100)
        self.velocity = self.create_publisher(TwistStamped, "cmd_vel", 10)
        self.gimbal = self.create_publisher(QuaternionStamped, "gimbal/cmd", 10)
        self.box = self.create_publisher(PolygonStamped, "target/box", 10)

    def on_mission(self, message):
        told = json.loads(message.data)
        mission, self.first_box = TypeAdapter(Mission).validate_python(told), Box(*told["first_box"])
        parts = make_tracker("ossl", {}), make_controller("predictive", mission)
        self.onboard = OnboardStack(mission, 1 / told["fps"], *parts, "predictive")
        self.hear(None, None)

    def hear(self, topic, message):
        waiting = self.waiting
        waiting.get(topic, []).append(message)
        if not (self.onboard and waiting["camera/image_raw"] and waiting["testbed/sent"] and waiting["clock"]):
            return
        sent = json.loads(waiting["testbed/sent"][0].data)
        if ns(waiting["clock"][-1].clock) < sent["clock"] or any(
            not waiting[name] or ns(waiting[name][-1].header.stamp) < sent[name]
            for name in ("odom", "gimbal/attitude")
            if name in sent
        ):
            return
        for name in ("odom", "gimbal/attitude"):  # the newest stays, to show how far they have come
            waiting[name] = [each for each in waiting[name] if ns(each.header.stamp) <= sent.get(name, 0)]
        self.take_states(waiting["odom"], waiting["gimbal/attitude"])
        waiting["testbed/sent"].pop(0)
        self.answer(waiting["camera/image_raw"].pop(0), (sent["clock"] - EPOCH_NS) / 1e9)
        for name in ("odom", "gimbal/attitude", "clock"):
            del waiting[name][:-1]

    def take_states(self, odometries, gimbals):
        for index in range(0 if self.first_box else 1, len(odometries)):
            odometry, gimbal = odometries[index], from_ros(gimbals[index].quaternion) if gimbals else None
            at, moving = odometry.pose.pose.position, odometry.twist.twist.linear
            attitude = from_ros(odometry.pose.pose.orientation)
            motion = np.array((at.y, at.x, -at.z)), to_matrix(attitude) @ (moving.x, -moving.y, -moving.z)
            self.state = VehicleState(seconds(odometry.header.stamp), *motion, attitude, gimbal)
            self.onboard.add_state(self.state)

    def answer(self, image, now_s):
        onboard, stamp_s = self.onboard, seconds(image.header.stamp)
        if self.first_box:
            onboard.designate(self.first_box)
            self.sighting, self.first_box = Sighting(0.0, self.first_box, 1.0), None
        onboard.add_sighting(self.sighting, now_s)
        setpoint = onboard.steer(now := onboard.situation(now_s))
        onboard.add_command(setpoint, now_s)
        pixels = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
        track, flow = onboard.track(pixels, onboard.cue(stamp_s))
        self.sighting = Sighting.of(track, stamp_s, flow)

        header = Header(stamp=image.header.stamp, frame_id="odom")
        seen, pointing, command = (kind(header=header) for kind in (PolygonStamped, QuaternionStamped, TwistStamped))
        corners = (track.box[:2], np.add(track.box[:2], track.box[2:])) if track.visible else ()
        seen.polygon.points = [Point32(x=float(x), y=float(y)) for x, y in corners]
        self.box.publish(seen)
        if setpoint.gimbal:
            q, (pitch, yaw) = pointing.quaternion, setpoint.gimbal
            q.w, q.x, q.y, q.z = from_euler(0, -pitch, math.pi / 2 - yaw)
            self.gimbal.publish(pointing)
        self.fill(command, setpoint, now.vehicle, now.dt_s)
        self.velocity.publish(command)

    def fill(self, command, setpoint, vehicle, dt_s):
        extra_mps = (
            setpoint.acceleration - self.summed
        ) / VELOCITY_P  # the autopilot's integrator adds up what it gets
        self.summed += VELOCITY_I * extra_mps * dt_s
        linear, (x, y, z) = command.twist.linear, setpoint.velocity + extra_mps
        if setpoint.frame == "body":
            command.header = Header(stamp=command.header.stamp, frame_id="base_link")
            linear.x, linear.y, linear.z, command.twist.angular.z = x, -y, -z, -float(setpoint.yaw_rate)
            return
        if setpoint.down_m is not None:
            z += HEIGHT_P * (setpoint.down_m - vehicle.position[2])
        linear.x, linear.y, linear.z, command.twist.angular.z = y, x, -z, -YAW_P * wrap(setpoint.yaw - vehicle.yaw)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt):
        rclpy.spin(Ours())
