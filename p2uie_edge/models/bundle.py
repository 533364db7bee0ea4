"""A bundle: a folder of ONNX graphs that run one after another, described by model.json."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from p2uie_edge.errors import P2uieError, reason

FORMAT = 1
MANIFEST = "model.json"
REFERENCE = "reference.npz"  # a sample input and torch's outputs for it


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@dataclass(frozen=True)
class Bundle:
    folder: Path
    kind: str  # "lite" or "diffusion"
    width: int
    height: int
    precision: str
    target: str  # "tensorrt", or "cpu" for INT8 in ONNX Runtime's form
    graphs: list[str]
    hashes: dict[str, str]
    origin: str
    psnr: float  # against torch, at export

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.hashes, sort_keys=True).encode()).hexdigest()[:16]

    def save(self) -> None:
        fields = {"format": FORMAT} | {name: value for name, value in asdict(self).items() if name != "folder"}
        (self.folder / MANIFEST).write_text(json.dumps(fields, indent=2) + "\n")

    @classmethod
    def load(cls, folder: Path) -> Bundle:
        manifest = folder / MANIFEST
        try:
            fields = dict(json.loads(manifest.read_bytes()))
            version = int(fields.pop("format"))
            if version <= FORMAT:
                bundle = cls(folder, **fields)
                expected = dict.fromkeys([*bundle.graphs, REFERENCE], "") | bundle.hashes
        except (ValueError, TypeError, KeyError) as error:
            raise P2uieError(f"{manifest}: not a bundle's manifest ({reason(error)})") from error
        if version > FORMAT:
            raise P2uieError(f"{manifest}: format {version} is newer than this release reads; upgrade p2uie-edge")
        for name, digest in expected.items():
            if Path(name).name != name or not (folder / name).is_file():
                raise P2uieError(f"{folder / name}: missing from the bundle; copy the whole folder again")
            if sha256(folder / name) != digest:
                raise P2uieError(f"{folder / name}: its hash differs from {MANIFEST}; copy or export the bundle again")
        return bundle
