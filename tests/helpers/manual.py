"""Extraction and execution of the code blocks in the documentation."""

import re
import shlex
import shutil
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

from ctlog.cli import main

REPOSITORY_ROOT = Path(__file__).parents[2]


def read_code_blocks(page, languages="sh|python"):
    """Return (language, source) for each fenced block whose language matches `languages`."""
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_code_blocks(page, languages="sh|python"):
    """Run a page's blocks in order, and return the namespace of its Python blocks."""
    namespace = {}
    for language, source in read_code_blocks(page, languages):
        if language in ("python", "py"):
            exec(compile(source, page.name, "exec"), namespace)
            continue
        for line in source.replace("\\\n", " ").splitlines():
            if arguments := shlex.split(line, comments=True):
                run_command(arguments)
    return namespace


def run_until_output(expected_output, arguments):
    command = [sys.executable, "-u", "-m", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            assert any(expected_output in line for line in process.stdout)
        finally:
            process.terminate()


def run_command(arguments):
    match arguments:
        case ["make", target]:  # a real run would install packages, or recurse into this test
            subprocess.run(["make", "--dry-run", target], cwd=REPOSITORY_ROOT, check=True)
        case ["pip", "install", requirement]:
            (setup := ConfigParser()).read(REPOSITORY_ROOT / "setup.cfg")
            extras = re.fullmatch(r"\.(?:\[(.+)\])?", requirement)[1]
            assert not extras or set(extras.split(",")) <= set(setup["options.extras_require"])
        case ["ctlog", "view", *options] if "--export" not in options:
            run_until_output(b"http://", [*arguments, "--no-browser", "--port", "0"])
        case ["ctlog", *options] if "--watch" in options:
            shutil.copy("scan.nrrd", "scans/arriving.nrrd")
            run_until_output(b"arriving", [*arguments, "--settle", "0.1"])
        case ["ctlog", *options]:
            assert main(options) == 0, arguments
        case _:
            subprocess.run(arguments, check=True)
