MODEL = "(float[n,50] x) => (float[n,50] y) { e = Exp(x)  y = Softmax(e) }"


def test_it_writes_the_page_and_prints_what_it_found(cli):
    cli.save(MODEL)
    result = cli("explain", "model.onnx", "-o", "page.html", "--shape", "x=7x50", "--seconds", "0")
    assert (result["page"], result["inputs"]) == ("page.html", {"x": "float32 [7,50]"})
    assert [step["op"] for step in result["steps"]] == ["Exp", "Softmax"]
    assert result["findings"][-1]["text"] in (cli.folder / "page.html").read_text()


def test_a_terminal_gets_words_and_a_table(cli):
    cli.save(MODEL)
    status, shown = cli.on_terminal("explain", "model.onnx", "--seconds", "0")
    assert status == 0
    assert "of the time is in the slowest node" in shown and "Operator" in shown and "Add -o page.html" in shown
    assert [path.name for path in cli.folder.iterdir()] == ["model.onnx"]


def test_errors(cli):
    cli.save(MODEL)
    assert "missing/page.html" in cli.error("explain", "model.onnx", "-o", "missing/page.html")
    assert "model.onnx needs" in cli.error("explain", "model.onnx", "-o", "./model.onnx")
    assert "other.onnx" in cli.error("explain", "other.onnx")
    assert "--seconds" in cli.error("explain", "model.onnx", "--seconds", "-1", status=2)
