"""Edited copies of the mill presets."""

from importlib import resources


def write_edited_mill(directory, preset, *changes):
    """Write `preset` with each (old, new) text replaced once, as Windows Notepad saves it."""
    text = (resources.files("ctlog.sawing") / f"{preset}.toml").read_text("utf-8")
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (directory / "mill.toml").write_text(text, "utf-8-sig", newline="\r\n")
    return directory / "mill.toml"
