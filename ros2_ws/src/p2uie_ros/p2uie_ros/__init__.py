"""The ROS 2 node: a thin shell over `p2uie_edge.failsafe`."""
