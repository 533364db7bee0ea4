"""Video files. Only the table of formats is here, so that planning a job loads no codec."""

# Suffix: the name that FFmpeg gives the container.
CONTAINERS = {
    ".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi", ".ts": "mpegts",
    ".mts": "mpegts", ".m2ts": "mpegts",
}  # fmt: skip
VIDEOS = {
    *CONTAINERS, ".webm", ".mpg", ".mpeg", ".vob", ".wmv", ".asf", ".flv", ".mxf", ".dv", ".3gp", ".h264", ".h265",
    ".264", ".265", ".hevc", ".mjpeg", ".mjpg", ".m2t", ".m2v", ".ogv", ".nut", ".y4m",
    ".lrv", ".lrf", ".insv", ".360", ".osv",  # MP4 under the names that GoPro, Insta360 and DJI give it
}  # fmt: skip
