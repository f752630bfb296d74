// A network is one long thread, and dagre's time grows with the square of its length. So a graph is cut where it is
// narrow, and the parts are laid out one by one, off the main thread, and set side by side like columns of text.

const NODE_HEIGHT = 38;
const STUB_HEIGHT = 18;
const MOST_STUBS = 8;
const PART_MARGIN = 16;
const PART_HEADING = 26;
const PART_GAP = 18;

/** Each node right after what it reads, its longest history first, so that side branches stay near their reader. */
function readingOrder(nodes) {
  const depths = [];
  for (const node of nodes) depths.push(1 + mostOf(node.makers, (maker) => depths[maker.index]));
  const order = new Set();
  for (const sink of nodes.filter((node) => node.readers.length === 0)) {
    for (const pending = [sink]; pending.length > 0; ) {
      const node = pending.at(-1);
      const missing = node.makers.filter((maker) => !order.has(maker));
      for (const maker of missing.sort((a, b) => depths[a.index] - depths[b.index])) pending.push(maker);
      if (missing.length > 0) continue;
      pending.pop();
      if (order.has(node)) continue;
      order.add(node);
      for (const reader of node.readers) if (reader.kind === "output") order.add(reader);
    }
  }
  return [...order];
}

/** Cuts near every `size`th node, where the fewest values cross. */
function cutIntoParts(order, size) {
  const places = new Map(order.map((node, place) => [node, place]));
  const crossing = new Array(order.length + 1).fill(0);
  order.forEach((node, place) => {
    if (node.readers.length === 0) return;
    ++crossing[place + 1];
    --crossing[mostOf(node.readers, (reader) => places.get(reader)) + 1];
  });
  for (let place = 1; place < crossing.length; ++place) crossing[place] += crossing[place - 1];

  // dagre makes a node of its own wherever an edge passes a row.
  const mostEdgeLength = 700;
  const parts = [];
  for (let start = 0, end; start < order.length; start = end) {
    const cost = (cut) => (cut === order.length ? -1 : crossing[cut] + (2.5 * Math.abs(cut - start - size)) / size);
    let length = 0;
    end = start + 1;
    for (let cut = end; cut <= Math.min(order.length, start + 1.3 * size) && length < mostEdgeLength; ++cut) {
      if (cut - start < 0.6 * size || cost(cut) < cost(end)) end = cut;
      length += sumOf(order[cut - 1].makers, (maker) => cut - Math.max(start, places.get(maker)));
    }
    const part = { number: parts.length + 1, nodes: order.slice(start, end) };
    for (const node of part.nodes) node.part = part;
    parts.push(part);
  }
  return parts;
}

/** Gives the part its boxes and edges. A stub is a box that stands for nodes in another part, and leads there. */
function connect(part, painter) {
  part.boxes = part.nodes.map((node) => (node.box = painter.nodeBox(node)));
  const positions = new Map(part.nodes.map((node, position) => [node, position]));
  const stub = (key, target, text) => {
    if (!positions.has(key)) positions.set(key, part.boxes.push(painter.stubBox(target, text)) - 1);
    return positions.get(key);
  };
  const outside = new Set(part.nodes.flatMap((node) => node.makers).filter((maker) => maker.part !== part));
  const source = (maker) => {
    if (maker.part === part) return positions.get(maker);
    if (outside.size > MOST_STUBS) return stub(maker.part, maker, `from part ${maker.part.number}`);
    return stub(maker, maker, `${maker.isPort ? maker.name : maker.title}, part ${maker.part.number}`);
  };
  part.edges = [];
  for (const node of part.nodes) {
    const own = positions.get(node);
    for (const from of new Set(node.makers.map(source))) part.edges.push({ from, to: own });
    const later = node.readers.filter((reader) => reader.part !== part).sort((a, b) => a.part.number - b.part.number);
    if (later.length === 0) continue;
    const text = `to part ${later[0].part.number}${later.at(-1).part === later[0].part ? "" : " and on"}`;
    part.edges.push({ from: own, to: stub(text, later[0], text) });
  }
}

/** Starts the layout. `graph.parts` fills in order, and `changed` is called for each. */
function layOut(graph, painter, changed) {
  const count = graph.nodes.length;
  const parts = cutIntoParts(readingOrder(graph.nodes), Math.min(Math.max(1.55 * Math.sqrt(count), 10), 48));
  Object.assign(graph, { parts: [], partCount: parts.length, width: 0, height: 0 });
  const rowWidth = Math.max(6000, 280 * Math.sqrt(count));
  const next = { x: 0, y: 0 };
  const worker = new Worker(
    URL.createObjectURL(new Blob([byId("layout-worker").textContent], { type: "text/javascript" })),
  );
  worker.onerror = (event) => (byId("layout-status").textContent = `The layout failed: ${event.message}`);
  worker.onmessage = ({ data: layout }) => {
    const part = parts[graph.parts.length];
    const width = Math.max(layout.width, 130) + 2 * PART_MARGIN;
    if (next.x > 0 && next.x + width > rowWidth) Object.assign(next, { x: 0, y: graph.height + 2 * PART_GAP });
    Object.assign(part, next, { width, height: layout.height + PART_HEADING + 2 * PART_MARGIN });
    const moved = ({ x, y }) => ({
      x: x + part.x + (width - layout.width) / 2,
      y: y + part.y + PART_HEADING + PART_MARGIN,
    });
    part.boxes.forEach((box, i) => Object.assign(box, moved(layout.centres[i])));
    part.edges.forEach((edge, i) => (edge.points = layout.routes[i].map(moved)));
    next.x += width + PART_GAP;
    graph.width = Math.max(graph.width, part.x + part.width);
    graph.height = Math.max(graph.height, part.y + part.height);
    if (graph.parts.push(part) === parts.length) worker.terminate();
    changed();
  };
  for (const part of parts) {
    connect(part, painter);
    worker.postMessage({ sizes: part.boxes.map(({ width, height }) => ({ width, height })), edges: part.edges });
  }
}
