"""The options that apply to every log of a batch."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctlog import __version__
from ctlog.calibrate.profile import Profile
from ctlog.errors import CtlogError
from ctlog.geometry import Geometry
from ctlog.model import SHIPPED_MODELS, Model
from ctlog.scan import read_scan
from ctlog.spatial.log_frame import LogEnd
from ctlog.units import validate_value_unit
from ctlog.utils.hashing import hash_json

if TYPE_CHECKING:
    from ctlog.sawing import Mill


@dataclass(frozen=True)
class Settings:
    """Validated options. `create_settings` builds them."""

    read_options: dict[str, Any]  # keyword arguments of `read_scan`
    model: str
    model_digest: str
    device: str
    butt: LogEnd | None
    mill: "Mill | None"

    @cached_property
    def digest(self) -> str:
        """A hash of everything that affects the labels, which the device and model path do not."""
        read_options = dict(self.read_options)
        if profile := read_options.get("calibration"):
            read_options["calibration"] = profile.to_dict()
        return hash_json([__version__, self.model_digest, self.butt, read_options])

    @cached_property
    def mill_digest(self) -> str:
        """Separate from `digest`, so that new prices cause planning but not segmentation."""
        return hash_json(self.mill.to_dict()) if self.mill else ""


def create_settings(
    read_options: dict[str, Any],
    model: str | PathLike[str],
    device: str,
    butt: LogEnd | None,
    mill: "Mill | str | PathLike[str] | None",
    is_local: bool,
) -> Settings:
    """Validate the options once, so that an invalid one does not fail every log in turn."""
    inspect.signature(read_scan).bind("scan", **read_options)
    options = {name: value for name, value in read_options.items() if value is not None}
    if "spacing_mm" in options:
        options["spacing_mm"] = Geometry(options["spacing_mm"]).spacing_mm
    if "unit" in options:
        options["unit"] = validate_value_unit(options["unit"])
    if "calibration" in options:
        options["calibration"] = Profile.resolve(options["calibration"])
    if butt not in (None, "first", "last"):
        raise CtlogError(f'Expected the butt to be "first", "last" or None, got {butt!r}.')
    loaded_model = Model.load(model)
    if is_local and device not in ("auto", "cpu"):  # those cannot fail, and backends load slowly
        from ctlog.segment.backend_selection import create_backend

        create_backend(loaded_model, device)
    loaded_mill = None
    if mill is not None:
        from ctlog.sawing import Mill

        loaded_mill = Mill.load(mill)
    model_name = str(model if model in SHIPPED_MODELS else Path(model).resolve())
    return Settings(options, model_name, loaded_model.digest, device, butt, loaded_mill)
