// The graph's controls: which graph is shown, the camera, the search and the selection.

const READING_SCALE = 0.85;

class GraphPane {
  constructor(model) {
    this.model = model;
    this.canvas = byId("canvas");
    this.painter = new Painter(this.canvas, model.providers);
    this.camera = { x: 0, y: 0, scale: READING_SCALE };
    this.marks = { selected: null, related: new Set(), found: new Set() };
    /** Moves the camera after each new part, until the user does. */
    this.aim = null;
    this.listenToButtons();
    this.listenToPointer();
    this.listenToKeys();
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      this.painter.readColours();
      this.redraw();
    });

    this.show(model.after);
    const slowest = model.after.nodes.reduce((a, b) => (b.ms > a.ms ? b : a), model.after.nodes[0]);
    if (!slowest) return;
    this.select(slowest);
    this.aim = () => (this.scaleToFit() > 0.62 ? this.fit() : this.centre(slowest, 0.72));
  }

  show(graph) {
    this.graph = graph;
    press(byId(graph.isOptimised ? "show-after" : "show-before"));
    if (!graph.parts) layOut(graph, this.painter, () => this.redraw());
    this.showLegend();
    this.search();
  }

  showLegend() {
    const { providers } = this.model;
    const { isOptimised } = this.graph;
    const items = [
      legendItem("time", { class: "heat" }),
      legendItem("fused", { class: "fused" }),
      legendItem(isOptimised ? "free, or not run" : "folded or removed", { class: "free" }),
      isOptimised && legendItem("copies data", { class: "copy" }),
      legendDot("nearly fused", "warn"),
      ...(isOptimised && providers.length > 1 ? providers : []).map((provider) =>
        legendItem(providerText(provider), {
          style: `width: 5px; background: var(--${providerTone(providers, provider)})`,
        }),
      ),
    ];
    byId("legend").replaceChildren(...items.filter(Boolean));
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const { parts, partCount } = this.graph;
      this.aim?.();
      this.painter.paint(this.graph, this.camera, this.marks);
      this.canvas.setAttribute("aria-busy", parts.length < partCount);
      byId("layout-status").textContent =
        parts.length < partCount
          ? `Laying out part ${parts.length + 1} of ${partCount}`
          : "Drag to move. Click the graph, then scroll to zoom.";
    });
  }

  select(node) {
    const siblings = node.heirs.flatMap((heir) => heir.sources);
    Object.assign(this.marks, { selected: node, related: new Set(siblings) });
    showDetails(node, (other) => this.goTo(other));
    this.redraw();
  }

  /** Shows the node in its graph. `group` is marked along with it. */
  goTo(node, group) {
    if (node.graph !== this.graph) this.show(node.graph);
    this.select(node);
    if (group) this.marks.related = new Set(group);
    this.aim = () => this.centre(node, Math.max(this.camera.scale, READING_SCALE));
    byId("graph").scrollIntoView({ block: "nearest" });
  }

  switchTo(graph) {
    if (graph === this.graph) return;
    const { selected } = this.marks;
    const twin = selected?.graph === graph ? selected : (selected?.sources[0] ?? selected?.heirs[0]);
    if (twin) return this.goTo(twin);
    this.show(graph);
    this.aim = () => this.fit();
  }

  search() {
    const text = byId("search").value.trim().toLowerCase();
    this.matches = text ? this.graph.nodes.filter((node) => node.words.includes(text)) : [];
    const isExact = (node) => Number(node.name.toLowerCase() === text);
    this.matches.sort((a, b) => isExact(b) - isExact(a));
    this.marks.found = new Set(this.matches);
    this.matchPosition = -1;
    byId("matches").textContent = text ? `${this.matches.length} found` : "";
    this.redraw();
  }

  goToMatch(step) {
    const count = this.matches.length;
    if (count === 0) return;
    this.matchPosition = (Math.max(this.matchPosition + step, -1) + count) % count;
    byId("matches").textContent = `${this.matchPosition + 1} of ${count}${count > 1 ? "; Enter for the next" : ""}`;
    this.goTo(this.matches[this.matchPosition]);
  }

  scaleToFit() {
    const { clientWidth, clientHeight } = this.canvas;
    return Math.min(1, (clientWidth - 32) / this.graph.width, (clientHeight - 32) / this.graph.height);
  }

  fit() {
    this.lookAt(this.graph.width / 2, this.graph.height / 2, this.scaleToFit());
  }

  centre({ box }, scale) {
    if (box.x !== undefined) this.lookAt(box.x, box.y, scale);
  }

  /** As nearly as it can without showing the emptiness beside the graph. */
  lookAt(x, y, scale) {
    const offset = (point, extent, room) =>
      extent * scale < room - 32
        ? (room - extent * scale) / 2
        : Math.min(16, Math.max(room - 16 - extent * scale, room / 2 - point * scale));
    const { clientWidth, clientHeight } = this.canvas;
    this.camera = { scale, x: offset(x, this.graph.width, clientWidth), y: offset(y, this.graph.height, clientHeight) };
  }

  move(x, y) {
    this.aim = null;
    this.camera.x += x;
    this.camera.y += y;
    this.redraw();
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const { camera } = this;
    const change = Math.min(3, Math.max(this.scaleToFit() / 2, camera.scale * factor)) / camera.scale;
    camera.scale *= change;
    this.move((x - camera.x) * (1 - change), (y - camera.y) * (1 - change));
  }

  boxAt({ offsetX, offsetY }) {
    const x = (offsetX - this.camera.x) / this.camera.scale;
    const y = (offsetY - this.camera.y) / this.camera.scale;
    const part = this.graph.parts.find((p) => x >= p.x && x <= p.x + p.width && y >= p.y && y <= p.y + p.height);
    return part?.boxes.find((box) => Math.abs(x - box.x) <= box.width / 2 && Math.abs(y - box.y) <= box.height / 2);
  }

  listenToButtons() {
    byId("show-before").onclick = () => this.switchTo(this.model.before);
    byId("show-after").onclick = () => this.switchTo(this.model.after);
    byId("zoom-in").onclick = () => this.zoom(1.4);
    byId("zoom-out").onclick = () => this.zoom(1 / 1.4);
    byId("zoom-fit").onclick = () => {
      this.aim = () => this.fit();
      this.redraw();
    };
    byId("search").oninput = () => {
      this.search();
      this.goToMatch(1);
    };
    byId("search").onkeydown = (event) => {
      if (event.key === "Enter") this.goToMatch(event.shiftKey ? -1 : 1);
    };
  }

  listenToPointer() {
    const { canvas } = this;
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = { x: event.clientX, y: event.clientY, distance: 0 };
      canvas.setPointerCapture(event.pointerId);
      hideTip();
    };
    canvas.onpointermove = (event) => {
      if (!drag) return this.hover(event);
      const [x, y] = [event.clientX - drag.x, event.clientY - drag.y];
      drag = { x: event.clientX, y: event.clientY, distance: drag.distance + Math.hypot(x, y) };
      this.move(x, y);
    };
    canvas.onpointerup = (event) => {
      const box = drag?.distance < 5 ? this.boxAt(event) : null;
      drag = null;
      if (box?.node && this.camera.scale >= LEAST_READABLE_SCALE) this.select(box.node);
      else if (box) this.goTo(box.node ?? box.target);
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = hideTip;
    const onWheel = (event) => {
      // Until it is clicked, the graph lets the page scroll past it. A pinch comes with the Ctrl key.
      if (document.activeElement !== canvas && !event.ctrlKey) return;
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 200), event.offsetX, event.offsetY);
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
  }

  hover(event) {
    const box = this.boxAt(event);
    this.canvas.style.cursor = box ? "pointer" : "";
    const node = box?.node ?? box?.target;
    if (node) showTip(event, node.name, node.steps.length > 0 ? `${node.kernel}, ${timeText(node.ms)}` : node.op);
    else hideTip();
  }

  listenToKeys() {
    const actions = {
      ArrowLeft: () => this.move(80, 0),
      ArrowRight: () => this.move(-80, 0),
      ArrowUp: () => this.move(0, 80),
      ArrowDown: () => this.move(0, -80),
      "+": () => this.zoom(1.4),
      "-": () => this.zoom(1 / 1.4),
      Escape: () => this.canvas.blur(),
    };
    this.canvas.onkeydown = (event) => {
      if (!actions[event.key] || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      actions[event.key]();
    };
  }
}
