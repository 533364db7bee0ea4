from launch import LaunchDescription

from p2uie_ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    topics = {"image": "image_raw", "camera_info": "camera_info", "output": "enhanced/image"}
    both = {f"{eye}_{name}": f"{eye}/{topic}" for eye in ("left", "right") for name, topic in topics.items()}
    return describe(both, stereo=True)
