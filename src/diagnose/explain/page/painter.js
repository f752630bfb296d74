// Draws a graph on a canvas: only the parts in sight, and text only where it can be read.

const PROVIDER_TONES = ["good", "accent", "copy", "warn"];
const FAMILY = "Inter, system-ui, sans-serif";
const TITLE_FONT = `600 12.5px ${FAMILY}`;
const SMALL_FONT = `11px ${FAMILY}`;
const LEAST_READABLE_SCALE = 0.32;

class Painter {
  constructor(canvas, providers) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.providers = providers;
    this.readColours();
  }

  readColours() {
    const style = getComputedStyle(this.canvas);
    const names = "part line edge text quiet accent accent-soft cold warm hot copy warn good".split(" ");
    this.colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  }

  heatColour(heat) {
    const { cold, warm, hot } = this.colours;
    const [from, to, mix] = heat < 0.5 ? [cold, warm, 2 * heat] : [warm, hot, 2 * heat - 1];
    const channel = (colour, at) => parseInt(colour.slice(at, at + 2), 16);
    return `rgb(${[1, 3, 5].map((at) => Math.round(channel(from, at) * (1 - mix) + channel(to, at) * mix))})`;
  }

  widthOf(text, font) {
    if (this.font !== font) this.pen.font = this.font = font;
    return this.pen.measureText(text).width;
  }

  /** Widths come in a few sizes, so that blocks whose figures differ still share a layout. */
  nodeBox(node) {
    // A name's end says the most.
    const short = (text, most) => (text.length > most ? `\u2026${text.slice(1 - most)}` : text);
    const title = short(node.isPort ? node.name : node.title, 26);
    const shape = short((node.outputs[0] ?? node.inputs[0])?.type.replace(/^float32 /, "") ?? "", 24);
    const figure = node.steps.length > 0 ? percentText(node.share) : "";
    const width = Math.max(this.widthOf(title, TITLE_FONT), 6.1 * shape.length + (figure ? 40 : 0), 60);
    return { node, title, shape, figure, width: 16 * Math.ceil((width + 20) / 16), height: NODE_HEIGHT };
  }

  stubBox(target, text) {
    const title = text.length > 28 ? `\u2026${text.slice(-27)}` : text;
    return { target, title, width: 16 * Math.ceil((5.7 * title.length + 14) / 16), height: STUB_HEIGHT };
  }

  /** `camera` maps a point p to p * scale + (x, y). `marks` has the selected, related and found nodes. */
  paint(graph, camera, marks) {
    const { canvas, pen } = this;
    const { clientWidth: width, clientHeight: height } = canvas;
    const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    this.font = null;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, width, height);
    pen.transform(camera.scale, 0, 0, camera.scale, camera.x, camera.y);
    pen.textBaseline = "middle";
    const isInSight = ({ x, y, width: w, height: h }) =>
      x * camera.scale + camera.x < width &&
      (x + w) * camera.scale + camera.x > 0 &&
      y * camera.scale + camera.y < height &&
      (y + h) * camera.scale + camera.y > 0;
    for (const part of graph.parts.filter(isInSight)) this.paintPart(part, graph, camera.scale, marks);
  }

  paintPart(part, graph, scale, marks) {
    const { pen, colours } = this;
    this.shape(part.x, part.y, part.width, part.height, 10, colours.part);
    this.outline(colours.line, 1 / scale);
    if (scale < LEAST_READABLE_SCALE) return this.paintFromAfar(part, scale, marks);
    const share = graph.isOptimised
      ? ` \u00b7 ${percentText(sumOf(part.nodes, (node) => node.share))} of the time`
      : "";
    if (graph.partCount > 1)
      this.write(`Part ${part.number}${share}`, part.x + 12, part.y + 17, SMALL_FONT, colours.quiet);
    for (const edge of part.edges) {
      const [from, to] = [part.boxes[edge.from], part.boxes[edge.to]];
      const isMarked = marks.selected && (from.node === marks.selected || to.node === marks.selected);
      this.paintEdge(from, to, edge.points, isMarked ? colours.accent : colours.edge, isMarked ? 2 : 1.2);
    }
    for (const box of part.boxes) {
      pen.globalAlpha = marks.found.size > 0 && !marks.found.has(box.node) && box.node !== marks.selected ? 0.35 : 1;
      if (box.node) this.paintNode(box, marks);
      else this.paintStub(box);
    }
    pen.globalAlpha = 1;
  }

  paintFromAfar(part, scale, marks) {
    const { pen, colours } = this;
    pen.beginPath();
    for (const { from, to, points } of scale > 0.08 ? part.edges : []) {
      pen.moveTo(part.boxes[from].x, part.boxes[from].y);
      for (const { x, y } of [...points, part.boxes[to]]) pen.lineTo(x, y);
    }
    this.outline(colours.edge, 0.5 / scale);
    for (const { node, x, y, width, height } of part.boxes) {
      if (!node) continue;
      const isMarked = node === marks.selected || marks.found.has(node);
      pen.fillStyle = isMarked ? colours.accent : node.heat < 0.05 ? colours.line : this.heatColour(node.heat);
      pen.fillRect(x - width / 2, y - height / 2, width, height);
    }
  }

  paintEdge(from, to, route, colour, thickness) {
    const { pen } = this;
    const anchor = (box, towards, side) => ({
      x: box.x + Math.max(-0.35 * box.width, Math.min(0.35 * box.width, 0.7 * (towards.x - box.x))),
      y: box.y + (side * box.height) / 2,
    });
    const end = anchor(to, route.at(-1), -1);
    const points = [anchor(from, route[0], 1), ...route, { x: end.x, y: end.y - 4 }];
    pen.beginPath();
    pen.moveTo(points[0].x, points[0].y);
    for (let i = 1; i + 1 < points.length; ++i) {
      const [point, next] = [points[i], points[i + 1]];
      const share = i + 2 < points.length ? 0.5 : 1;
      pen.quadraticCurveTo(
        point.x,
        point.y,
        point.x + share * (next.x - point.x),
        point.y + share * (next.y - point.y),
      );
    }
    this.outline(colour, thickness);
    pen.beginPath();
    for (const [x, y] of [
      [0, 0],
      [-3.5, -5.5],
      [3.5, -5.5],
    ])
      pen.lineTo(end.x + x, end.y + y);
    pen.fillStyle = colour;
    pen.fill();
  }

  paintNode({ node, title, shape, figure, x, y, width, height }, marks) {
    const { colours } = this;
    const [left, top] = [x - width / 2, y - height / 2];
    if (node === marks.selected || marks.related.has(node)) {
      this.shape(left - 4, top - 4, width + 8, height + 8, 10, colours["accent-soft"]);
      if (node === marks.selected) this.outline(colours.accent, 2);
    }
    const fill = node.isPort ? colours["accent-soft"] : node.isFree ? colours.part : this.heatColour(node.heat);
    this.shape(left, top, width, height, node.isPort ? 14 : 6, fill);
    if (node.hasCopy) this.outline(colours.copy, 1.8, [5, 3]);
    else if (node.isFused) this.outline(colours.accent, 1.3);
    else this.outline(colours.edge, 0.8, node.isFree ? [3, 3] : []);
    if (this.providers.length > 1 && node.provider) {
      this.shape(left + 2, top + 4, 4, height - 8, 2, colours[providerTone(this.providers, node.provider)]);
    }
    if (node.misses.length > 0) this.shape(left + width - 6, top - 5, 11, 11, 6, colours.warn);
    const quiet = node.heat > 0.25 ? colours.text : colours.quiet;
    this.write(title, left + 10, y - 7, TITLE_FONT, node.isFree ? colours.quiet : colours.text);
    this.write(shape, left + 10, y + 9, SMALL_FONT, quiet);
    this.write(figure, left + width - 8, y + 9, SMALL_FONT, quiet, "right");
  }

  paintStub({ title, x, y, width, height }) {
    this.shape(x - width / 2, y - height / 2, width, height, 9, this.colours.cold);
    this.write(title, x, y + 0.5, SMALL_FONT, this.colours.quiet, "center");
  }

  shape(x, y, width, height, radius, fill) {
    this.pen.beginPath();
    this.pen.roundRect(x, y, width, height, radius);
    this.pen.fillStyle = fill;
    this.pen.fill();
  }

  /** Of the latest shape or path. */
  outline(strokeStyle, lineWidth, dashes = []) {
    Object.assign(this.pen, { strokeStyle, lineWidth }).setLineDash(dashes);
    this.pen.stroke();
  }

  write(text, x, y, font, fillStyle, textAlign = "left") {
    if (this.font !== font) this.pen.font = this.font = font;
    Object.assign(this.pen, { fillStyle, textAlign }).fillText(text, x, y);
  }
}

const providerTone = (providers, provider) => PROVIDER_TONES[providers.indexOf(provider) % PROVIDER_TONES.length];
