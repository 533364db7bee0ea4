<?xml version="1.0"?>
<package format="3">
  <name>p2uie_ros</name>
  <version>0.1.0</version>
  <description>Underwater image enhancement at camera rate, for SLAM and for pilots</description>
  <maintainer email="maintainers@p2uie-edge.invalid">p2uie-edge maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <!-- p2uie_edge has no rosdep key: pip installs it, in the venv that colcon runs from. -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
