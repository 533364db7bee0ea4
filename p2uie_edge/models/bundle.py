"""A bundle: a folder of ONNX graphs that run one after another, described by model.json."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.models.estimators import ESTIMATORS, Estimator, Shape

FORMAT = 1
MANIFEST = "model.json"
INPUT = "input"  # the name of every graph's one input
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
    kind: str  # a key of ESTIMATORS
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

    @property
    def estimator(self) -> Estimator:
        return ESTIMATORS[self.kind]

    def output_tensors(self, shapes: dict[str, Shape]) -> dict[str, str]:
        """For each of the estimator's outputs, its tensor among the last graph's, whose `shapes` are given by name."""
        tensors = {}
        for name, shape in self.estimator.output_shapes(self.width, self.height).items():
            # Bundles from release 0.1.0 have the names that torch made up, such as "cat_7". There the shape decides.
            candidates = [name] if name in shapes else shapes
            matches = [tensor for tensor in candidates if shapes[tensor] == shape]
            if len(matches) != 1:
                raise P2uieError(f"{self.folder}: its network has no {name} output of shape {shape}; export it again")
            tensors[name] = matches[0]
        return tensors

    def save(self) -> None:
        fields = {"format": FORMAT} | {name: value for name, value in asdict(self).items() if name != "folder"}
        (self.folder / MANIFEST).write_text(json.dumps(fields, indent=2) + "\n")

    @classmethod
    def read_manifest(cls, folder: Path) -> Bundle:
        """Without checking the other files."""
        manifest = folder / MANIFEST
        try:
            fields = dict(json.loads(manifest.read_bytes()))
            version = int(fields.pop("format"))
            if version <= FORMAT:
                bundle = cls(folder, **fields)
                if bundle.kind not in ESTIMATORS:
                    raise ValueError(f"{bundle.kind!r} is not a kind of model")
                if unhashed := {*bundle.graphs, REFERENCE} - dict(bundle.hashes).keys():
                    raise ValueError(f"it has no hash for {min(unhashed)}")
                return bundle
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise P2uieError(f"{manifest}: not a bundle's manifest ({reason(error)})") from error
        raise P2uieError(f"{manifest}: format {version} is newer than this release reads; upgrade p2uie-edge")

    @classmethod
    def load(cls, folder: Path) -> Bundle:
        bundle = cls.read_manifest(folder)
        for name, digest in dict(bundle.hashes).items():
            if Path(name).name != name or not (folder / name).is_file():
                raise P2uieError(f"{folder / name}: missing from the bundle; copy the whole folder again")
            if sha256(folder / name) != digest:
                raise P2uieError(f"{folder / name}: its hash differs from {MANIFEST}; copy or export the bundle again")
        return bundle
