// Lays out one part of a graph for each message. It runs in a worker, after dagre.

const GAP = 14;

/** This release of dagre lets neighbours overlap now and then. */
function pushApart(boxes) {
  const rightEdges = new Map();
  for (const box of [...boxes].sort((a, b) => a.x - b.x)) {
    box.x = Math.max(box.x, (rightEdges.get(box.y) ?? -Infinity) + GAP + box.width / 2);
    rightEdges.set(box.y, box.x + box.width / 2);
  }
}

function layOutPart({ sizes, edges }) {
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: GAP, edgesep: 10, ranksep: 20 });
  sizes.forEach((size, i) => graph.setNode(i, size));
  for (const { from, to } of edges) graph.setEdge(from, to, {});
  dagre.layout(graph);
  pushApart(sizes);
  // The points lie between the rows and in them by turns. In a row, an edge runs straight past the boxes.
  const straightened = ({ x, y }, i) =>
    i % 2 === 0
      ? [{ x, y }]
      : [
          { x, y: y - 16 },
          { x, y: y + 16 },
        ];
  const routes = edges.map(({ from, to }) => graph.edge(from, to).points.slice(1, -1).flatMap(straightened));
  const lefts = [...sizes, ...routes.flat()].map((box) => box.x - (box.width ?? 0) / 2);
  const rights = [...sizes, ...routes.flat()].map((box) => box.x + (box.width ?? 0) / 2);
  const left = lefts.reduce((a, b) => Math.min(a, b));
  const shifted = ({ x, y }) => ({ x: x - left, y });
  return {
    width: rights.reduce((a, b) => Math.max(a, b)) - left,
    height: graph.graph().height,
    centres: sizes.map(shifted),
    routes: routes.map((route) => route.map(shifted)),
  };
}

// Networks repeat their blocks.
const layouts = new Map();

onmessage = ({ data: part }) => {
  const key = JSON.stringify(part);
  if (!layouts.has(key)) layouts.set(key, layOutPart(part));
  postMessage(layouts.get(key));
};
