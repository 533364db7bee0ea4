"""A small data folder that is the same everywhere, made from scikit-image's photos and the demo clip."""

import numpy as np
from helpers import dive
from skimage import data

from p2uie_training.data.photos import save_picture

CORNERS = {"a": (0, 0), "b": (0, 1), "c": (1, 0), "d": (1, 1)}  # letters, as numbered photos would count as one dive


def write_training_set(folder):
    photos = {"astronaut": data.astronaut(), "cat": data.chelsea(), "coffee": data.coffee(), "rocket": data.rocket()}
    for name, photo in (photos | {"motorcycle": data.stereo_motorcycle()[0]}).items():
        height, width = (side // 4 for side in photo.shape[:2])
        for corner, (down, right) in CORNERS.items():
            clear = photo[down * height :, right * width :][: 3 * height : 2, : 3 * width : 2]
            transmission = np.linspace(0.3, 0.6, len(clear))[:, None, None]
            hazy = np.uint8(clear * transmission + 200 * (1 - transmission))
            save_picture(clear, folder / f"haze/{name}_{corner}_GT.png")
            save_picture(hazy, folder / f"haze/{name}_{corner}_hazy.png")
    for index in range(0, 90, 12):
        save_picture(dive(320, 180, index)[..., ::-1], folder / f"underwater/{index}.png")
    return folder
