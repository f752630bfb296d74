"""Debian's Chromium, and a server for it on this machine."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
WEB_BUILD = ROOT / "build" / "web"


@contextmanager
def serving(folders: dict[str, Path], isolated: bool = True) -> Iterator[str]:
    """Gives the URL under which each prefix leads to its folder."""
    command = [
        sys.executable,
        str(ROOT / "examples/web/serve.py"),
        "--port=0",
        *([] if isolated else ["--no-isolation"]),
    ]
    command += [f"{prefix}={folder}" for prefix, folder in folders.items()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@contextmanager
def chromium() -> Iterator[Any]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
