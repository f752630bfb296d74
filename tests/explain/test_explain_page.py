"""The page in headless Chromium. Screenshots go to the build's folder `screenshots`."""

import contextlib
import shutil

import pytest
from explained import HOSTILE, explained, named, ones, small_cnn, with_hostile_names

pytestmark = pytest.mark.slow

LAID_OUT = "canvas[aria-busy=false]"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a model's page offline. The test fails if the page has an error, or asks for anything."""
    problems = []
    with contextlib.ExitStack() as stack:

        def open_it(model, scheme="light"):
            explained(model, tmp_path / "page.html")
            size = {"width": 1400, "height": 1100}
            page = stack.enter_context(browser.new_context(viewport=size, color_scheme=scheme, offline=True)).new_page()
            page.set_default_timeout(180_000)
            page.on("pageerror", lambda error: problems.append(error.stack))
            page.on("console", lambda message: problems.append(message.text))
            page.on("request", lambda sent: sent.url.startswith(("file:", "blob:")) or problems.append(sent.url))
            page.goto((tmp_path / "page.html").as_uri())
            page.wait_for_selector(LAID_OUT)
            return page

        yield open_it
    assert problems == []


def transformer(layers):
    """Sixteen nodes a layer. Each reads the one mask."""
    layer = """q# = MatMul(IN, w)  k# = MatMul(IN, u)  v# = MatMul(IN, t)  turned# = Transpose<perm=[0,2,1]>(k#)
        scores# = MatMul(q#, turned#)  scaled# = Div(scores#, four)  masked# = Add(scaled#, mask)  p# = Softmax(masked#)
        mixed# = MatMul(p#, v#)  sum# = Add(mixed#, IN)  norm# = LayerNormalization(sum#, gain)  up# = MatMul(norm#, w)
        gelu# = Gelu(up#)  down# = MatMul(gelu#, u)  again# = Add(down#, norm#)  x# = LayerNormalization(again#, gain)
    """
    body = "".join(layer.replace("IN", f"x{index - 1}").replace("#", str(index)) for index in range(1, layers + 1))
    matrices = {name: ones(16, 16) / divisor for name, divisor in {"w": 16, "u": 17, "t": 18}.items()}
    text = f"(float[1,8,16] x0, float[1,8,8] mask) => (float[] x{layers}) {{ {body} }}"
    return named(text, four=4 * ones(1), gain=ones(16), **matrices)


def fan(width):
    """One value that goes to many nodes, which all go to one."""
    names = [f"n{index}" for index in range(width)]
    body = " ".join(f"{name} = LeakyRelu<alpha={index}.5>(x)" for index, name in enumerate(names))
    return named(f"(float[4] x) => (float[] y) {{ {body}  y = Concat<axis=0>({', '.join(names)}) }}")


def settle(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector(LAID_OUT)


def click_node(page, name):
    settle(page)
    place = page.evaluate(
        """(name) => {
            const { box } = pane.graph.byName.get(name);
            return { x: box.x * pane.camera.scale + pane.camera.x, y: box.y * pane.camera.scale + pane.camera.y };
        }""",
        name,
    )
    page.click("canvas", position=place)


def assert_well_laid_out(page):
    """Every node has a box in its part, no two boxes overlap, and edges point down."""
    assert page.evaluate(
        """() => {
            const { parts, nodes } = pane.graph;
            const apart = (a, b) => 2 * Math.abs(a.x - b.x) >= a.width + b.width || Math.abs(a.y - b.y) >= NODE_HEIGHT;
            const inside = (box, { x, width }) => box.x - box.width / 2 >= x && box.x + box.width / 2 <= x + width;
            return sumOf(parts, (part) => part.boxes.filter((box) => box.node).length) === nodes.length &&
                parts.every((part) => part.boxes.every((box) => inside(box, part))) &&
                parts.every(({ boxes }) => boxes.every((a) => boxes.every((b) => a === b || apart(a, b)))) &&
                parts.every(({ edges, boxes }) => edges.every(({ from, to }) => boxes[from].y < boxes[to].y));
        }"""
    )


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("name", ["cnn", "transformer"])
def test_it_shows_everything_in_both_schemes(open_page, build_folder, name, scheme):
    page = open_page(small_cnn() if name == "cnn" else transformer(4), scheme)
    assert_well_laid_out(page)
    assert page.locator("#findings li").count() >= 1
    assert page.locator("#roofline circle").count() == (2 if name == "cnn" else 4 * 6)
    assert "GFLOP/s" in page.text_content("#roofline .label >> nth=-1")
    assert page.locator("#memory .area").count() == 1
    # The middle of a part's heading is bare canvas.
    red = page.evaluate(
        """() => {
            const part = pane.marks.selected.part, { x, y, scale } = pane.camera;
            const place = [(part.x + part.width / 2) * scale + x, (part.y + 5) * scale + y];
            return pane.painter.pen.getImageData(...place, 1, 1).data[0];
        }"""
    )
    assert red > 200 if scheme == "light" else 0 < red < 60
    page.screenshot(path=build_folder / "screenshots" / f"explain-{name}-{scheme}.png", full_page=True)


def test_a_click_shows_shapes_kernel_and_sources_which_lead_to_the_graph_before(open_page):
    page = open_page(small_cnn())
    click_node(page, "y")
    assert page.text_content("#node-name") == "y"
    click_node(page, "pointwise")
    details = page.inner_text("#details")
    assert all(text in details for text in ("Conv + Add", "conv_pointwise", "float32 [1,16,16,16]", "sum"))

    page.click("#details button[title=sum]")
    assert page.get_attribute("#show-before", "aria-pressed") == "true"
    click_node(page, "same")
    assert "folded or removed" in page.inner_text("#details")
    click_node(page, "relu")
    page.click("#show-after")
    assert page.text_content("#node-name") == "conv"


def test_search_zoom_and_drag(open_page):
    page = open_page(transformer(4))
    page.fill("#search", "attention")
    assert page.text_content("#matches").startswith("1 of 4")
    page.press("#search", "Enter")
    assert page.text_content("#node-name") == "scores2"
    page.fill("#search", "gelu3")  # a source of a fused node
    assert page.text_content("#node-name") == "up3"
    page.fill("#search", "nothing")
    assert page.text_content("#matches") == "0 found"

    settle(page)
    before = page.evaluate("pane.camera")
    page.hover("canvas", position={"x": 5, "y": 5})
    corner = page.locator("canvas").bounding_box()
    page.mouse.down()
    page.mouse.move(corner["x"] + 45, corner["y"] + 5)
    page.mouse.up()
    assert page.evaluate("pane.camera.x") == pytest.approx(before["x"] + 40, abs=1)
    page.mouse.wheel(0, -100)
    settle(page)
    closer = page.evaluate("pane.camera.scale")
    page.click("#zoom-out")
    assert before["scale"] < closer > page.evaluate("pane.camera.scale")


def test_the_table_sorts_and_groups(open_page):
    page = open_page(transformer(4))

    def column(position):
        return page.locator(f"tbody td:nth-child({position})").all_text_contents()

    page.click("#more-steps")
    shares = [float(text.rstrip("%")) for text in column(8)]
    assert len(shares) == 4 * 9 and shares == sorted(shares, reverse=True)
    page.click("th button[title=Node]")
    assert column(2) == sorted(column(2))
    page.click("th button[title=Node]")
    assert column(2) == sorted(column(2), reverse=True)
    page.click("#by-kernel")
    assert dict(zip(column(1), column(4), strict=True))["Attention"] == "4"


def test_a_hostile_name_shows_as_that_text(open_page):
    page = open_page(with_hostile_names())
    page.click("#near-misses button")
    assert page.inner_text("#node-name") == HOSTILE
    for place in ("#setup", "#near-misses", "tbody"):
        assert HOSTILE in page.inner_text(place)
    assert page.locator("b").all_text_contents() == ["Conv"]  # the panel's own


def test_a_model_without_steps(open_page):
    page = open_page(named("(float[3] x) => (int64[] y) { y = Shape(x) }"))
    assert "No kernel runs" in page.inner_text("#findings")
    assert "nothing to plot" in page.inner_text("#roofline")


@pytest.mark.parametrize("model", [lambda: transformer(313), lambda: fan(5000)], ids=["deep", "wide"])
def test_it_stays_responsive_at_5000_nodes(open_page, model):
    page = open_page(model())
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_seconds():
        """The main thread's processor time, which other work on the machine leaves as it is."""
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    def cost(action):
        start = busy_seconds()
        action()
        settle(page)
        return busy_seconds() - start

    page.click("#show-before")
    settle(page)
    assert page.evaluate("pane.graph.nodes.length") > 5000
    assert_well_laid_out(page)
    costs = {
        "fit": cost(lambda: page.click("#zoom-fit")),
        "zoom": cost(lambda: page.click("#zoom-in")),
        "search": cost(lambda: page.fill("#search", "300")),
        "move": cost(lambda: page.press("canvas", "ArrowRight")),
        "sort": cost(lambda: page.click("th button[title=Node]")),
    }
    print(costs)
    assert max(costs.values()) < 0.25, costs
