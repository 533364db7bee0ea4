from launch import LaunchDescription

from p2uie_ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe(stereo=True)
