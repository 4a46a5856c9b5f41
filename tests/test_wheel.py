"""The contents of the wheel, which is built from the source archive as pip builds it."""

import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE_PATHS = {"ctlog": "ctlog", "models": "ctlog/models", "calibration": "ctlog/calibration"}


def test_build_wheel_contains_every_file_and_requires_no_pytorch(tmp_path):
    source, expected = tmp_path / "source", set()
    for directory, package_path in PACKAGE_PATHS.items():
        shutil.copytree(
            ROOT / directory, source / directory, ignore=shutil.ignore_patterns("__pyc*")
        )
        files = filter(Path.is_file, (source / directory).rglob("*"))
        expected |= {
            f"{package_path}/{file.relative_to(source / directory).as_posix()}" for file in files
        }
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True)

    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert expected - set(wheel.namelist()) == set()
        (metadata,) = (name for name in wheel.namelist() if name.endswith("METADATA"))
        requirements = message_from_bytes(wheel.read(metadata)).get_all("Requires-Dist")
    core_requirements = " ".join(
        requirement for requirement in requirements if "extra ==" not in requirement
    )
    assert not any(name in core_requirements for name in ("torch", "cupy", "transformers"))
