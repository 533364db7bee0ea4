"""p2uie evaluate: picture quality, and use to SLAM."""
