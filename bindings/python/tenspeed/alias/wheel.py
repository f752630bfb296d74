"""Writes a tiny wheel named onnxruntime, which satisfies other packages' dependency on it with Tenspeed."""

import argparse
import base64
import hashlib
import os
import re
import sys
import zipfile
from pathlib import Path

import tenspeed
from tenspeed.alias import _SITE

_WHEEL = "Wheel-Version: 1.0\nGenerator: tenspeed\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def _record(name: str, text: str) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(text.encode())}\n"


def _write(folder: Path, release: str) -> Path:
    version = f"{release}+tenspeed"
    info = f"onnxruntime-{version}.dist-info"
    metadata = Path(_SITE, "onnxruntime.egg-info").read_text()
    # No build of ONNX Runtime has a file onnxruntime.py, so installing this overwrites nothing.
    files = {
        "onnxruntime.py": Path(_SITE, "onnxruntime.py").read_text(),
        f"{info}/METADATA": re.sub("(?m)^Version: .*", f"Version: {version}", metadata),
        f"{info}/WHEEL": _WHEEL,
    }
    files[f"{info}/RECORD"] = "".join(_record(*file) for file in files.items()) + f"{info}/RECORD,,\n"

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"onnxruntime-{version}-py3-none-any.whl"
    temporary = path.with_suffix(f".{os.getpid()}")
    with zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return temporary.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tenspeed.alias.wheel", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write it")
    parser.add_argument("--release", default=tenspeed.get_version_string(), help="for a package that pins another")
    arguments = parser.parse_args()
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)*", arguments.release):
        parser.error(f"--release must be a version such as 1.19.2, got {arguments.release!r}")
    try:
        print(_write(arguments.folder, arguments.release))
    except OSError as error:
        sys.exit(f"cannot write the wheel: {error}")


if __name__ == "__main__":
    main()
