"""Writing of a profile and its plot."""

from pathlib import Path

from ctlog.calibrate.plot import render_fit_png
from ctlog.calibrate.profile import Profile
from ctlog.errors import CalibrationError
from ctlog.utils.atomic_write import atomic_write
from ctlog.utils.file_access import check_writable


def validate_output_path(path: Path, replace: bool) -> None:
    """Raise `CtlogError` unless `path` is writable, and is new or a profile to `replace`."""
    if path.is_dir() or (path.exists() and not replace):
        raise CalibrationError(
            f"{path}: expected a new file for the profile, found that it exists. "
            "Pass another name, or --replace to overwrite a previous profile."
        )
    if path.exists():
        Profile.load(path.absolute())
    check_writable(path)


def write_profile(profile: Profile, path: Path) -> Path:
    """Write `profile` and the plot of its fit atomically, and return the path of the plot."""
    plot_path = path.parent / f"{path.stem}.fit.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary_path, atomic_write(plot_path) as temporary_plot_path:
        temporary_path.write_text(profile.to_toml(), "utf-8", errors="replace")
        temporary_plot_path.write_bytes(render_fit_png(profile))
    return plot_path
