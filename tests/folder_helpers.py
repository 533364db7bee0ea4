import cv2
from helpers import dive


def photo(path, index=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), dive(index=index))[1])
    return path


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def snapshot(folder):
    return {name: (folder / name).read_bytes() for name in listing(folder)}
