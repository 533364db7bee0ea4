"""Live video: RTSP, RTP and V4L2 in; relays and crash-safe recordings out."""
