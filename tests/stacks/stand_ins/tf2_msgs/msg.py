"""PyPI has no tf2_msgs. This stands in for its one message, and travels as a path: a pose for each transform."""

from geometry_msgs.msg import Point, Pose, PoseStamped
from nav_msgs.msg import Path
from std_msgs.msg import Header


def _as_poses(path, transforms):
    path.poses = [
        PoseStamped(
            header=Header(stamp=each.header.stamp, frame_id=f"{each.header.frame_id} {each.child_frame_id}"),
            pose=Pose(
                position=Point(**{axis: getattr(each.transform.translation, axis) for axis in "xyz"}),
                orientation=each.transform.rotation,
            ),
        )
        for each in transforms
    ]


TFMessage = Path
TFMessage.transforms = property(fset=_as_poses)
TFMessage.get_fields_and_field_types = classmethod(lambda _: {"transforms": "sequence<geometry_msgs/TransformStamped>"})
