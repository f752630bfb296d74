// The roofline, and memory over the run.

const PLOT = { left: 62, right: 620, top: 16, bottom: 276, width: 640, height: 320 };

function linearAxis(most, from, to) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = power * [1, 2, 5, 10].find((factor) => most / (factor * power) <= 6);
  const ticks = Array.from({ length: Math.floor(most / step) + 1 }, (_, i) => i * step);
  return { ticks, at: (value) => from + ((to - from) * value) / most };
}

function logAxis(values, from, to) {
  const least = values.reduce((a, b) => Math.min(a, b)) / 1.8;
  const most = mostOf(values, (value) => value) * 1.8;
  const ticks = [];
  for (let power = 10 ** Math.floor(Math.log10(least)); power < most; power *= 10) {
    for (const factor of most / least > 1000 ? [1] : [1, 2, 5]) ticks.push(factor * power);
  }
  const at = (value) => from + ((to - from) * Math.log(value / least)) / Math.log(most / least);
  return { least, most, at, ticks: ticks.filter((tick) => tick >= least && tick <= most) };
}

function plotFrame(x, y, { xTitle, yTitle, xText = digits, yText = digits }) {
  const middle = { "text-anchor": "middle" };
  return svg(
    "svg",
    { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": `${yTitle} by ${xTitle}` },
    x.ticks.flatMap((tick) => [
      svg("path", { class: "grid", d: `M${x.at(tick)},${PLOT.top}V${PLOT.bottom}` }),
      svg("text", { x: x.at(tick), y: PLOT.bottom + 15, ...middle }, xText(tick)),
    ]),
    y.ticks.flatMap((tick) => [
      svg("path", { class: "grid", d: `M${PLOT.left},${y.at(tick)}H${PLOT.right}` }),
      svg("text", { x: PLOT.left - 6, y: y.at(tick) + 4, "text-anchor": "end" }, yText(tick)),
    ]),
    svg("text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.bottom + 34, ...middle }, xTitle),
    yText === digits &&
      svg("text", { transform: `translate(20,${(PLOT.top + PLOT.bottom) / 2}) rotate(-90)`, ...middle }, yTitle),
  );
}

const note = (text) => html("p", { class: "note" }, text);

/** The sloping limits of memory, and the level ones of arithmetic. */
function roofLines(peaks, x, y, prefix) {
  const top = Math.max(peaks.gflops_per_second, peaks.integer_gops_per_second);
  const line = (from, to, isMinor) =>
    svg("path", {
      class: isMinor ? "roof minor" : "roof",
      d: `M${x.at(from[0])},${y.at(from[1])}L${x.at(to[0])},${y.at(to[1])}`,
    });
  const angle = (Math.atan2(y.at(2) - y.at(1), x.at(2) - x.at(1)) * 180) / Math.PI;
  const slope = (rate, name) => {
    if (!rate) return [];
    const start = Math.max(x.least, y.least / rate);
    const place = `translate(${x.at(start)},${y.at(start * rate)}) rotate(${angle})`;
    return [
      line([start, start * rate], [top / rate, top], name === "cache"),
      svg("text", { class: "label", transform: place, x: 10, y: -5 }, `${prefix}${name}, ${digits(rate)} GB/s`),
    ];
  };
  const level = (rate, unit) => {
    if (!rate) return [];
    const ridge = (bandwidth) => [Math.max(x.least, rate / bandwidth), rate];
    return [
      line(ridge(peaks.memory_gb_per_second), [x.most, rate]),
      peaks.cache_gb_per_second && line(ridge(peaks.cache_gb_per_second), ridge(peaks.memory_gb_per_second), true),
      svg(
        "text",
        { class: "label", x: x.at(ridge(peaks.memory_gb_per_second)[0]), y: y.at(rate) - 6, "text-anchor": "end" },
        `${prefix}${digits(rate)} ${unit}`,
      ),
    ];
  };
  return [
    ...slope(peaks.memory_gb_per_second, "memory"),
    ...slope(peaks.cache_gb_per_second, "cache"),
    ...level(peaks.gflops_per_second, "GFLOP/s"),
    ...level(peaks.integer_gops_per_second, "GOP/s in bytes"),
  ].filter(Boolean);
}

function showRoofline(model, goTo) {
  const card = byId("roofline");
  const points = model.steps
    .filter((step) => step.flops > 0 && step.bytes > 0 && step.ms > 0)
    .map((step) => ({ step, intensity: step.flops / step.bytes, rate: step.flops / step.ms / 1e6 }))
    .sort((a, b) => b.step.ms - a.step.ms);
  if (points.length === 0) return card.append(note("No step has a matrix product, so there is nothing to plot."));
  const peaks = model.peaks.filter((each) => each.gflops_per_second && each.memory_gb_per_second);
  const tops = peaks.map((each) => Math.max(each.gflops_per_second, each.integer_gops_per_second));
  const ridges = peaks.flatMap((each, i) => [
    tops[i] / each.memory_gb_per_second,
    each.gflops_per_second / Math.max(each.memory_gb_per_second, each.cache_gb_per_second) / 2,
  ]);
  const x = logAxis([...points.map((point) => point.intensity), ...ridges], PLOT.left, PLOT.right);
  const y = logAxis(
    [...points.map((point) => point.rate), ...tops, ...peaks.map((each) => each.gflops_per_second / 6)],
    PLOT.bottom,
    PLOT.top,
  );
  const plot = plotFrame(x, y, { xTitle: "operations for each byte of operands", yTitle: "GFLOP/s" });

  const totals = totalsByKernel(points.map(({ step }) => step)).sort((a, b) => b.ms - a.ms);
  const kernels = [...new Set(totals.map((total) => total.kernel))];
  const share = percentText(sumOf(totals, (total) => total.share));
  const tones = ["hot", "accent", "good", "copy"];
  const toneOf = (kernel) => tones[kernels.indexOf(kernel)] ?? "edge";
  for (const { step, intensity, rate } of points) {
    plot.append(
      svg("circle", {
        cx: x.at(intensity),
        cy: y.at(rate),
        r: 2.5 + 7.5 * Math.sqrt(step.ms / points[0].step.ms),
        style: `fill: var(--${toneOf(step.kernel)})`,
        pointermove: (event) =>
          showTip(event, step.node.name, `${step.kernel}: ${timeText(step.ms)}, ${digits(rate)} GFLOP/s`),
        pointerleave: hideTip,
        click: () => goTo(step.node),
      }),
    );
  }
  for (const each of peaks)
    plot.append(...roofLines(each, x, y, peaks.length > 1 ? `${providerText(each.provider)}: ` : ""));
  const legend = kernels.slice(0, tones.length).map((kernel) => legendDot(kernel, toneOf(kernel)));
  card.firstElementChild.append(
    html("p", { class: "legend" }, legend, kernels.length > tones.length && legendDot("others", "edge")),
  );
  card.append(
    plot,
    note(
      `Each dot is a matrix step, sized by its time; they take ${share} of it. The roofs were measured on this ` +
        "machine. Winograd's method does less than the work counted, and can pass them.",
    ),
  );
}

function showMemory(model, goTo) {
  const card = byId("memory");
  const { steps } = model;
  if (model.peak_bytes === 0 || model.ms === 0) return card.append(note("No step holds any memory."));
  const x = linearAxis(model.ms, PLOT.left, PLOT.right);
  const y = linearAxis(1.12 * model.peak_bytes, PLOT.bottom, PLOT.top);
  const plot = plotFrame(x, y, {
    xTitle: "time in steps",
    yTitle: "bytes in use",
    xText: (ms) => (ms ? timeText(ms) : "0"),
    yText: bytesText,
  });
  let elapsed = 0;
  const ends = steps.map((step) => x.at((elapsed += step.ms)));
  const total = (step) => step.host_bytes + step.device_bytes;
  const stairs = (bytes) => steps.map((step, i) => `V${y.at(bytes(step)).toFixed(1)}H${ends[i].toFixed(1)}`);
  const area = (bytes, tone) =>
    svg("path", {
      class: "area",
      style: `fill: var(--${tone}); stroke: var(--${tone})`,
      d: `M${PLOT.left},${PLOT.bottom}${stairs(bytes).join("")}V${PLOT.bottom}`,
    });
  plot.append(area(total, "accent"));
  if (steps.some((step) => step.device_bytes > 0)) {
    plot.append(area((step) => step.device_bytes, "good"));
    card.firstElementChild.append(
      html("p", { class: "legend" }, legendDot("device", "good"), legendDot("host", "accent")),
    );
  }

  const peak = steps.find((step) => total(step) === model.peak_bytes);
  const isLeft = ends[peak.index] < (PLOT.left + PLOT.right) / 2;
  plot.append(
    svg(
      "text",
      { class: "label", x: ends[peak.index], y: y.at(model.peak_bytes) - 6, "text-anchor": isLeft ? "start" : "end" },
      `${bytesText(model.peak_bytes)} in ${peak.node.title}`,
    ),
  );
  const stepAt = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    return steps[ends.findIndex((end) => end >= ((event.clientX - left) * PLOT.width) / width)] ?? steps.at(-1);
  };
  plot.style.cursor = "pointer";
  plot.onpointermove = (event) => showTip(event, stepAt(event).node.name, `${bytesText(total(stepAt(event)))} in use`);
  plot.onpointerleave = hideTip;
  plot.onclick = (event) => goTo(stepAt(event).node);
  card.append(
    plot,
    note(`Live tensors and workspaces, without the inputs and ${bytesText(model.weight_bytes)} of weights.`),
  );
}
