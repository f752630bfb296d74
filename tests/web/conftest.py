"""`make test-web` runs these, after it has built the package. Other runs of pytest leave them out."""

import shutil
from pathlib import Path

import pytest
from places import Program

import tenspeed
from bench.web.browser import chromium
from support import ROOT, call


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def program(browser, tmp_path_factory):
    folder = shutil.copytree(Path(__file__).with_name("program"), tmp_path_factory.mktemp("web") / "program")
    (folder / "package.json").write_text('{"type": "module"}')
    package = ROOT / f"dist/tenspeed-{tenspeed.__version__}.tgz"
    call("npm", "install", "--offline", "--no-audit", "--no-fund", package, cwd=folder)
    return Program(folder, browser)


@pytest.fixture(scope="session")
def dist(program):
    return program.folder / "node_modules/tenspeed/dist"
