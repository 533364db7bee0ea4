"""The node's parameters. The launch files take their arguments from the same table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

# Launch runs on the system's Python, without p2uie_edge. So its controls are repeated here; a test compares the two.
CONTROLS = ("strength", "brightness", "saturation", "denoise", "desnow")  # of the colour picture
ADJUSTABLE = (*CONTROLS, "enabled")  # while the node runs
ENCODINGS = tuple(f"{order}{bits}" for order in ("rgb", "bgr", "rgba", "bgra", "mono") for bits in (8, 16))


class Limits(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Setting:
    default: Any
    description: str
    limits: Limits | None = None
    choices: tuple[str, ...] = ()

    def problem(self, value: Any) -> str:
        """What the value must be, if it is not valid; otherwise empty."""
        if self.choices and value not in self.choices:
            return f"one of {', '.join(repr(choice) for choice in self.choices)}"
        kinds = (int, float) if isinstance(self.default, float) else (type(self.default),)
        if type(value) not in kinds or (self.limits and not self.limits.low <= value <= self.limits.high):
            return f"a number from {self.limits.low} to {self.limits.high}" if self.limits else f"a {kinds[0].__name__}"
        return ""


SETTINGS = {
    "model": Setting("lite", "lite, mini, paper, or the folder of a bundle or checkpoint"),
    "backend": Setting("auto", "what runs the network", choices=("auto", "onnx", "tensorrt", "torch")),
    "strength": Setting(1.0, "0 changes nothing; can be set while running", Limits(0.0, 1.0)),
    "brightness": Setting(1.0, "a factor on the colour picture; can be set while running", Limits(0.25, 4.0)),
    "saturation": Setting(1.0, "a factor on its saturation; can be set while running", Limits(0.0, 2.0)),
    "denoise": Setting(1.0, "how much noise to remove; 0 is off; can be set while running", Limits(0.0, 1.0)),
    "desnow": Setting(False, "remove marine snow, and with it small bright animals; can be set while running"),
    "enabled": Setting(True, "false passes frames through; can be set while running"),
    "render": Setting(
        "guided", "direct is a diffusion model's own pixels, at its own rate", choices=("guided", "direct")
    ),
    "bits": Setting(0, "how many bits of a 16-bit frame the camera uses, from 8 to 16; 0 detects it", Limits(0, 16)),
    "build": Setting(False, "build a missing TensorRT engine at start-up"),
    "threads": Setting(0, "the most cores to use; 0 is automatic", Limits(0, 256)),
    "lossless": Setting(False, "process every frame, however late, for replay"),
    "transport": Setting("auto", "of the input; auto prefers raw", choices=("auto", "raw", "compressed")),
    "output_encoding": Setting("", "empty follows the input", choices=("", *ENCODINGS)),
    "jpeg_quality": Setting(90, "of the compressed output", Limits(1, 100)),
    "stereo": Setting(False, "two cameras, under left/ and right/"),
    "pair_tolerance": Setting(0.01, "seconds between the stamps of a synchronised stereo pair", Limits(0.0, 0.5)),
    "source": Setting("", "rtsp://..., rtp://HOST:PORT or /dev/videoN, in place of image_raw"),
    "frame_id": Setting("camera", "of frames from `source`"),
}


def _declare_source(node: Any, about: Any) -> str:
    """Returns the address, but declares it redacted: anyone on the network can read parameters and their events."""
    from p2uie_edge.errors import P2uieError
    from p2uie_edge.io.addresses import redact_url

    given = node._parameter_overrides.get("source")  # rclpy has no public way to read one before it is announced
    address = given.value if given else ""
    if not isinstance(address, str):
        raise P2uieError(f"parameter source is {SETTINGS['source'].description}; put it in quotes")
    if address.endswith("/..."):
        raise P2uieError("parameter source was copied from a running node, which hides part of it: give it in full")
    node.declare_parameter("source", redact_url(address), about, ignore_override=True)
    return address


def declare(node: Any) -> dict[str, Any]:
    """Declares them all, and keeps the returned values up to date."""
    from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult

    from p2uie_edge.errors import P2uieError

    values: dict[str, Any] = {}
    for name, setting in SETTINGS.items():
        # Dynamic typing, so that `strength:=1` is as good as `strength:=1.0`.
        about = ParameterDescriptor(
            description=setting.description, read_only=name not in ADJUSTABLE, dynamic_typing=True
        )
        about.additional_constraints = ", ".join(setting.choices)
        if setting.limits and isinstance(setting.default, float):
            about.floating_point_range = [
                FloatingPointRange(from_value=setting.limits.low, to_value=setting.limits.high)
            ]
        elif setting.limits:
            about.integer_range = [IntegerRange(from_value=setting.limits.low, to_value=setting.limits.high)]
        if name == "source":
            values[name] = _declare_source(node, about)
        else:
            values[name] = node.declare_parameter(name, setting.default, about).value
        if problem := setting.problem(values[name]):
            raise P2uieError(f"parameter {name} is {problem}, not {values[name]!r}")
    if values["stereo"] and values["source"]:
        raise P2uieError("parameter source is one camera, so it cannot go with stereo")

    def change(parameters: list[Any]) -> Any:
        ours = {parameter.name: parameter.value for parameter in parameters if parameter.name in ADJUSTABLE}
        for name, value in ours.items():
            if problem := SETTINGS[name].problem(value):
                return SetParametersResult(successful=False, reason=f"{name} is {problem}")
        values.update(ours)
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(change)
    return values
