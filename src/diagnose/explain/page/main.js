// The heading and the lists in words, and the start of it all.

function showHeading(model) {
  const name = model.model.split("/").at(-1);
  document.title = `${name}: tenspeed explain`;
  filled(byId("title"), { title: model.model }, [name]);
  const mostInputs = 4;
  const inputs = Object.entries(model.inputs).map(([input, type]) => `${input}: ${type}`);
  if (inputs.length > mostInputs)
    inputs.splice(mostInputs - 1, Infinity, `${inputs.length - mostInputs + 1} more inputs`);
  const machine = [
    model.device,
    model.providers.map(providerText).join(", "),
    model.instruction_set,
    model.precision,
    countText(model.threads, "thread"),
  ];
  byId("setup").append(...[machine.filter(Boolean).join(" \u00b7 "), ...inputs].map((text) => html("span", {}, text)));
  const flops = sumOf(model.steps, (step) => step.flops);
  const figures = [
    ["Latency", timeText(model.latency_ms)],
    ["Nodes", `${model.nodes_before} \u2192 ${model.nodes_after}`],
    flops > 0 && ["Matrix work", flopsText(flops)],
    ["Weights", bytesText(model.weight_bytes)],
    ["Peak tensors", bytesText(model.peak_bytes)],
  ].filter(Boolean);
  byId("figures").append(...figures.map(([term, text]) => html("div", {}, html("dt", {}, term), html("dd", {}, text))));
}

function showFindings(model, goTo) {
  const tones = { setting: "warn", noise: "warn", matrix_work: "accent", slowest: "accent" };
  for (const { kind, share, text, advice, nodes } of model.findings) {
    byId("findings").append(
      html(
        "li",
        {},
        html("span", {
          class: "ring",
          style: `--share: ${tones[kind] === "warn" ? 1 : share}; --tone: var(--${tones[kind] ?? "hot"})`,
        }),
        html("div", { class: "words" }, html("p", {}, text), advice && html("p", { class: "quiet" }, advice)),
        nodes.length > 0 && html("button", { click: () => goTo(nodes[0], nodes) }, "Show"),
      ),
    );
  }
}

function showNearMisses(model, goTo) {
  const mostShown = 200;
  const card = byId("near-misses");
  if (model.near_misses.length === 0) return card.append(note("There are none."));
  const timeOf = (miss) => sumOf(miss.nodes, (node) => node.ms);
  const misses = [...model.near_misses].sort((a, b) => timeOf(b) - timeOf(a));
  const row = (miss) =>
    html(
      "li",
      {},
      html("code", {}, miss.pass),
      html(
        "div",
        { class: "words" },
        html("p", {}, `Not applied, because ${miss.reason}.`),
        html(
          "p",
          { class: "quiet" },
          `${timeText(timeOf(miss))} in ${miss.nodes.map((node) => node.title).join(", ")}`,
        ),
      ),
      html("button", { click: () => goTo(miss.sources[0], miss.sources) }, "Show"),
    );
  card.firstElementChild.append(
    html(
      "span",
      { class: "quiet" },
      misses.length > mostShown ? `the slowest ${mostShown} of ${misses.length}` : String(misses.length),
    ),
  );
  card.append(html("ul", {}, misses.slice(0, mostShown).map(row)));
}

const model = readModel();
const pane = new GraphPane(model);
for (const show of [showHeading, showFindings, showRoofline, showMemory, showNearMisses, showSteps]) {
  show(model, (node, group) => pane.goTo(node, group));
}
