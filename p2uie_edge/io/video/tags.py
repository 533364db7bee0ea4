"""Which of a recording's tags are still true once it has been encoded again."""

from __future__ import annotations

import re

# Matroska appends a language to some names.
_ABOUT_THE_OLD_ENCODING = re.compile(
    r"(encoder(_options|_settings)?|software|vendor_id|major_brand|minor_version|compatible_brands|alpha_mode"
    r"|duration|bps|number_of_(frames|bytes)|_statistics_\w+)(-\w+)?",
    re.IGNORECASE,
)
_ABOUT_THE_GEOMETRY = re.compile(r"stereo_mode|spherical.*", re.IGNORECASE)


def lasting_tags(tags: dict[str, str], same_geometry: bool = True) -> dict[str, str]:
    return {
        "title" if key == "name" else key: value  # FFmpeg reads an MP4 track's title as its name
        for key, value in tags.items()
        if not _ABOUT_THE_OLD_ENCODING.fullmatch(key) and (same_geometry or not _ABOUT_THE_GEOMETRY.fullmatch(key))
    }
