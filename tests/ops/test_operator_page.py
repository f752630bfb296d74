import subprocess
from pathlib import Path

import onnx

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"


def test_the_page_is_current(build_folder):
    program = build_folder / "tests" / "list_operators"
    assert PAGE.read_text() == subprocess.check_output(program, text=True), f"run: {program} > {PAGE}"


def test_the_page_has_all_of_the_ml_domain():
    names = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == "ai.onnx.ml"}
    assert names and not {name for name in names if f"| {name} |" not in PAGE.read_text()}
