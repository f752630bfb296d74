import contextlib
import json
import os
import pty
import subprocess

import pytest

from support import parse


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


class Command:
    """The `tenspeed` command, run in a folder of its own."""

    def __init__(self, program, folder):
        self.program = program
        self.folder = folder

    def save(self, model, **initializers):
        """Writes model.onnx, from text or from a ModelProto."""
        model = parse(model, opset=25, **initializers) if isinstance(model, str) else model
        (self.folder / "model.onnx").write_bytes(model.SerializeToString())

    def process(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.run([self.program, *words], cwd=self.folder, timeout=120, **options)

    def __call__(self, *words, status=0, **options):
        """The one JSON document on stdout."""
        result = self.process(*words, **options)
        assert result.returncode == status, result
        assert status != 0 or result.stderr == b""
        return json.loads(result.stdout.decode("utf-8"), parse_constant=refuse_constant)

    def error(self, *words, status=1):
        document = self(*words, status=status)
        assert list(document) == ["error"]
        return document["error"]

    def on_terminal(self, *words):
        """The status, and what a terminal shows of stdout and stderr."""
        screen, terminal = pty.openpty()
        with subprocess.Popen([self.program, *words], cwd=self.folder, stdout=terminal, stderr=terminal) as process:
            os.close(terminal)
            shown = b""
            with contextlib.suppress(OSError):  # how Linux says that the other end is closed
                while chunk := os.read(screen, 4096):
                    shown += chunk
        os.close(screen)
        return process.returncode, shown.decode().replace("\r\n", "\n")


@pytest.fixture
def cli(build_folder, tmp_path):
    return Command(build_folder / "tenspeed", tmp_path)
