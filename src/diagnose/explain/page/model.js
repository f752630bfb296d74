// The data, with the links between its parts made into references.

function linkGraph(nodes, isOptimised) {
  nodes.forEach((node, index) => Object.assign(node, { index, readers: [], heirs: [], steps: [], misses: [], ms: 0 }));
  const byName = new Map();
  const graph = { nodes, byName, isOptimised };
  for (const node of nodes) {
    const operand = ([name, type, from]) => ({ name, type, from: nodes[from] });
    node.graph = graph;
    node.inputs = node.inputs.map(operand);
    node.outputs = node.outputs.map(operand);
    node.makers = [...new Set(node.inputs.map((input) => input.from).filter(Boolean))];
    for (const maker of node.makers) maker.readers.push(node);
    node.isPort = ["input", "overridable", "output"].includes(node.kind);
    if (!node.isPort) byName.set(node.name, node);
  }
  return graph;
}

const attributeOf = (node, name) =>
  node.attributes.find((text) => text.startsWith(`${name} = `))?.slice(name.length + 3);

/** A fused node is known by what it does: "Conv + Relu". */
function titleOf(node) {
  if (node.kind !== "fused") return node.op;
  const activation = attributeOf(node, "activation");
  if (node.op === "Activation") return activation;
  const hasResidual = /^Fused/.test(node.op) && node.inputs.slice(2).some((input) => input.from);
  const epilogue = [hasResidual && "Add", activation !== "None" && activation].filter(Boolean);
  if (attributeOf(node, "residual_last")) epilogue.reverse();
  return [node.op.replace(/^Fused/, ""), ...epilogue].join(" + ");
}

function readModel() {
  const data = JSON.parse(byId("data").textContent);
  const before = linkGraph(data.before, false);
  const after = linkGraph(data.after, true);
  const ms = sumOf(data.steps, (step) => step.ms);
  data.steps.forEach((step, index) => {
    Object.assign(step, { index, node: after.byName.get(step.node), share: ms && step.ms / ms });
    step.node.steps.push(step);
    step.node.ms += step.ms;
  });
  const slowest = mostOf(after.nodes, (node) => node.ms);
  for (const node of after.nodes) {
    node.share = ms && node.ms / ms;
    node.heat = slowest && (node.ms / slowest) ** 0.75;
    node.sources = node.sources.map((index) => before.nodes[index]);
    for (const source of node.sources) source.heirs.push(node);
    node.isFused = node.kind === "fused" || node.sources.length > 1;
    node.isFree = !node.isPort && node.steps.length === 0 && node.kernel !== "control_flow";
    node.hasCopy = node.kind === "copy" || node.steps.some((step) => step.role === "layout_copy");
  }
  for (const node of before.nodes) {
    node.heat = mostOf(node.heirs, (heir) => heir.heat);
    node.isFused = node.heirs.some((heir) => heir.isFused);
    node.isFree = !node.isPort && node.heirs.length === 0;
  }
  for (const node of [...before.nodes, ...after.nodes]) {
    node.title = titleOf(node);
    const names = [...node.sources, ...node.outputs].map((named) => named.name);
    node.words = [node.name, node.op, node.title, node.kernel, node.provider, ...names].join("\n").toLowerCase();
  }
  for (const item of [...data.findings, ...data.near_misses])
    item.nodes = item.nodes.map((name) => after.byName.get(name));
  for (const miss of data.near_misses) {
    miss.sources = miss.sources.map((name) => before.byName.get(name));
    for (const node of [...miss.sources, ...miss.nodes]) node.misses.push(miss);
  }
  return { ...data, before, after, ms };
}
