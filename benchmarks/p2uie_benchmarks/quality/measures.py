"""Every figure that `evaluate` gives: its name in the JSON, its title, and what it means in a line."""

from __future__ import annotations

from typing import NamedTuple

from p2uie_benchmarks.quality.features import GAP
from p2uie_benchmarks.quality.plan import VIEWS
from p2uie_benchmarks.quality.tracker import ENOUGH, FEATURES


class Measure(NamedTuple):
    title: str
    meaning: str
    lower_is_better: bool = False


FOR_THE_VERDICT = {
    "enough_percent": Measure(
        "Enough to track, %", f"The share of the stretches with the {ENOUGH} matches that a tracker needs to start."
    ),
    "tracker_matches": Measure(
        "Matches", f"Of {FEATURES:,} features, those found again in the next view, where the camera's motion put them."
    ),
    "track_views": Measure(
        "Track length", f"In how many of a stretch's {VIEWS} views a feature is followed. Long tracks drift less."
    ),
    "coverage_percent": Measure(
        "Coverage, %", "The share of the frame that holds matches. Matches in one corner give a poor position."
    ),
}
FROM_THE_PAPER = {
    "uiqm": Measure(
        "UIQM", "A formula for an underwater picture's colour, sharpness and contrast. Noise raises it too."
    ),
    "uciqe": Measure("UCIQE", "A formula for its contrast and richness of colour. Exaggeration raises it too."),
    "psnr": Measure("PSNR, dB", "How close the pixels are to your reference picture's."),
    "ssim": Measure("SSIM", "How close the structure is to your reference picture's, from 0 to 1."),
    "musiq": Measure("MUSIQ", "A network's guess at how people would rate the picture."),
    "paq2piq": Measure("PaQ-2-PiQ", "Another network's guess at that, trained on everyday photos."),
    "uranker": Measure("URanker", "A network's guess at how people would rank it among underwater pictures."),
    "average_rank": Measure("Average rank", "The method's mean place by the learned measures, where 1 is first.", True),
    "sift_features": Measure("SIFT features", "Distinct spots found in one picture. Specks of snow count too."),
    "turned_matches": Measure("Turned matches", "Those that are found again when the picture is turned upside down."),
    "edge_percent": Measure("Edges, %", "The share of pixels that are on a clear edge, by Canny's detector."),
    "saliency_spread": Measure("Saliency", "How strongly some object stands out from its surroundings."),
}
BETWEEN_FRAMES = {
    "orb_inliers": Measure(
        "ORB inliers", f"Matches of strong corners, {GAP} frames or one photo apart, that fit the camera's motion."
    ),
    "orb_sensitive_inliers": Measure(
        "Sensitive ORB inliers", "The same with faint corners too, so that contrast alone gains little."
    ),
    "sift_inliers": Measure("SIFT inliers", "The same with the features that photogrammetry uses."),
    "flicker_percent": Measure(
        "Flicker, %", "How much brightness and colour jump between frames, as a share of the scene's contrast.", True
    ),
}
FROM_COLMAP = {
    "registered": Measure("Views placed", "How many views COLMAP joined into one 3D model."),
    "points": Measure("3D points", "How many points that model has."),
    "track_length": Measure("Views of a point", "From how many views each point is seen, on average."),
    "reprojection_px": Measure("Error, pixels", "How far the model's points fall from where they were seen.", True),
}
GROUPS = {
    "What a tracker gets": FOR_THE_VERDICT,
    "The paper's measures, of single pictures": FROM_THE_PAPER,
    "From frame to frame": BETWEEN_FRAMES,
    "A 3D reconstruction": FROM_COLMAP,
}
MEASURES = {name: measure for group in GROUPS.values() for name, measure in group.items()}
