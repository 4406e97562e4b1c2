"""The versions that `make floors` tests are the oldest that the package allows."""

from configparser import ConfigParser
from pathlib import Path

from packaging.version import Version

ROOT = Path(__file__).parent.parent


def test_each_floor_is_pinned():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    floors = dict(line.split(">=") for line in setup["options"]["install_requires"].split())
    lines = (ROOT / "constraints-floors.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    assert {name: Version(pins[name]) for name in floors} == {name: Version(floors[name]) for name in floors}
