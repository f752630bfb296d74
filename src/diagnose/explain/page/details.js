// The panel that describes the selected node.

const MOST_LISTED = 40;
const ROLE_TEXTS = { kernel: "", body: "its body", layout_copy: "layout copy", transfer: "transfer" };

function detailList(heading, items, describe) {
  if (items.length === 0) return [];
  const rows = items.slice(0, MOST_LISTED).map((item) => html("li", {}, describe(item)));
  if (items.length > MOST_LISTED) rows.push(html("li", { class: "quiet" }, `and ${items.length - MOST_LISTED} more`));
  return [html("h4", {}, heading), html("ul", {}, rows)];
}

function factsOf(node) {
  const main = node.steps.find((step) => step.share_of_roof !== null);
  const flops = sumOf(node.steps, (step) => step.flops);
  const bytes = sumOf(node.steps, (step) => step.bytes);
  const idle = node.graph.isOptimised ? "none: a view, computed when planning, or not run" : "none: folded or removed";
  return [
    [
      "Time",
      node.steps.length > 0 ? `${timeText(node.ms)}, ${percentText(node.share)} of all steps` : node.isFree && idle,
    ],
    ["Operator", node.title !== node.op && node.op],
    ["Kernel", node.kernel],
    ["Provider", providerText(node.provider)],
    ["Inside", node.scope],
    ["Work", flops > 0 && node.ms > 0 && `${flopsText(flops)} at ${digits(flops / node.ms / 1e6)} GFLOP/s`],
    ["Roof", main && `${percentText(main.share_of_roof)} of the ${main.bound} limit`],
    ["Traffic", bytes > 0 && node.ms > 0 && `${bytesText(bytes)} at ${digits(bytes / node.ms / 1e6)} GB/s`],
  ].filter(([, text]) => text);
}

function showDetails(node, goTo) {
  const row = (first, name, target) => {
    const attributes = target ? { class: "link", click: () => goTo(target) } : { class: "quiet" };
    return html(
      "div",
      { class: "row" },
      first,
      html(target ? "button" : "span", { ...attributes, title: name }, html("bdi", { dir: "ltr" }, name)),
    );
  };
  const named = (other) => row(html("b", {}, other.title), other.name, other);
  const input = ({ name, type, from }) => row(html("code", {}, type), name || (from?.name ?? "constant"), from);
  const step = ({ role, op, kernel, ms, calls }) =>
    [timeText(ms), ROLE_TEXTS[role], op, kernel, calls > 1 && countText(calls, "call")].filter(Boolean).join(", ");
  const isSimple = node.steps.length === 1 && node.steps[0].role === "kernel" && node.steps[0].calls === 1;
  const panel = byId("details");
  panel.replaceChildren(
    html("h3", {}, node.title),
    html("p", { class: "mono quiet", id: "node-name" }, node.name),
    html(
      "dl",
      {},
      factsOf(node).flatMap(([term, text]) => [html("dt", {}, term), html("dd", {}, text)]),
    ),
    ...detailList("Passed over", node.refusals, ([provider, reason]) => `${providerText(provider)}: ${reason}`),
    ...detailList("Nearly fused", node.misses, (miss) => `${miss.pass}: ${miss.reason}`),
    ...detailList("Steps", isSimple ? [] : node.steps, step),
    ...detailList("Inputs", node.inputs, input),
    ...detailList("Outputs", node.outputs, ({ name, type }) => row(html("code", {}, type), name)),
    ...detailList("Source nodes", node.sources, named),
    ...detailList("Became", node.heirs, named),
    ...detailList("Attributes", node.attributes, (text) => html("code", {}, text)),
  );
  panel.scrollTop = 0;
}
