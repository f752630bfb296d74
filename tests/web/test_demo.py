"""The demo page, as a visitor uses it."""

import base64
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import onnx
import pytest
from playwright.sync_api import expect

from bench.web.browser import WEB_BUILD, serving
from support import ROOT, call, parse

PHOTOGRAPH = Path("/usr/share/backgrounds/mate/nature/LadyBird.jpg")
RESNET = WEB_BUILD / "resnet18"
SLOW_NETWORK = {"offline": False, "latency": 0, "downloadThroughput": 10_000_000, "uploadThroughput": -1}

expect.set_options(timeout=120_000)

DROP = """(target, [name, data]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0))], name));
    target.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true, cancelable: true }));
}"""
# Records each status, and whether the page's own thread ever gets an instance of the engine.
WATCH = """window.said = [];
    new MutationObserver(() => said.push(document.querySelector('.status')?.textContent))
        .observe(document, { childList: true, subtree: true });
    WebAssembly.instantiate = WebAssembly.Instance = () => { throw new Error('the engine would block the page'); };"""


def drop(page, panel, name, data):
    page.locator(f"{panel} .drop").evaluate(DROP, [name, base64.b64encode(data).decode()])


def photograph(page, name):
    page.screenshot(path=WEB_BUILD / f"screenshots/{name}.png", full_page=True)


@pytest.fixture
def visit(browser, dist):
    call(sys.executable, ROOT / "examples/web/export_resnet18.py", RESNET)

    @contextmanager
    def opened(isolated=True, **options):
        folders = {"/": ROOT / "examples/web", "/tenspeed": dist, "/resnet18": RESNET}
        with serving(folders, isolated) as url, browser.new_page(**options) as page:
            errors = []
            page.on("pageerror", errors.append)
            page.add_init_script(WATCH)
            network = page.context.new_cdp_session(page)
            network.send("Network.enable")
            network.send("Network.emulateNetworkConditions", SLOW_NETWORK)
            page.goto(url)
            yield page
            assert errors == []

    return opened


def test_classifies_a_dropped_photograph_and_times_a_model(visit):
    with visit(viewport={"width": 1280, "height": 720}) as page:
        page.wait_for_function("said.some((text) => / of .* MB/.test(text))")
        photograph(page, "loading")
        drop(page, "#classify", PHOTOGRAPH.name, PHOTOGRAPH.read_bytes())
        expect(page.locator("#classify li").first).to_contain_text("ladybug")
        assert len({text for text in page.evaluate("said") if re.search(r"\d of [\d.]+ MB", text or "")}) > 3

        page.locator("#inspect input[type=file]").set_input_files(RESNET / "model.onnx")
        expect(page.locator("#inspect .status")).to_contain_text(re.compile(r"model\.onnx: [\d.]+ ms, the median"))
        expect(page.locator("#inspect tbody tr")).to_contain_text(["imagefloat32[1, 3, 224, 224]", "[1, 1000]"])
        photograph(page, "results")


def test_recovers_from_wrong_files_on_a_phone(visit):
    model = parse("(float[batch,3] x, int64[?] ids) => (float[?,3] y) { y = Gather(x, ids) }")
    model.graph.output[0].name = model.graph.node[0].output[0] = "<b>rows</b>"
    with visit(isolated=False, viewport={"width": 390, "height": 800}, color_scheme="dark") as page:
        drop(page, "#classify", "notes.txt", b"no picture")
        expect(page.locator("#classify .error")).to_contain_text("notes.txt is not a picture")
        drop(page, "#inspect", "cut.onnx", onnx.load(RESNET / "model.onnx").SerializeToString()[:999])
        expect(page.locator("#inspect .error")).to_contain_text("cut.onnx: ")

        drop(page, "#inspect", "gather.onnx", model.SerializeToString())
        expect(page.locator("#inspect .error")).to_contain_text("Gather")  # there is no row 1 in a batch of one
        photograph(page, "errors")
        page.get_by_label("batch").fill("4")
        page.get_by_role("button", name="Run again").click()
        expect(page.locator("#inspect .status")).to_contain_text("(1 thread,")
        expect(page.locator("#inspect tbody tr")).to_contain_text(["[4, 3]", "[1]", "<b>rows</b>"])
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        photograph(page, "phone")
