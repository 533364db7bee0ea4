from launch import LaunchDescription

from p2uie_ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe({"image": "image_raw", "camera_info": "camera_info", "output": "enhanced/image"}, stereo=False)
