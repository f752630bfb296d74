// The sortable table. Its rows come a page at a time, since there may be thousands.

const FIRST_ROWS = 20;
const MORE_ROWS = 200;

function totalsByKernel(steps) {
  const totals = new Map();
  for (const step of steps) {
    const { op, kernel, provider, role } = step;
    const key = JSON.stringify([op, kernel, provider]);
    if (!totals.has(key))
      totals.set(key, { op, kernel, provider, role, calls: 0, ms: 0, share: 0, flops: 0, bytes: 0 });
    for (const field of ["calls", "ms", "share", "flops", "bytes"]) totals.get(key)[field] += step[field];
  }
  return [...totals.values()];
}

function stepColumns(rows, isByNode, goTo) {
  const most = mostOf(rows, (row) => row.share) || 1;
  const rate = (amount, row) => (row.ms > 0 ? amount / row.ms / 1e6 : 0);
  const optional = (text) => (value) => (value ? text(value) : "");
  const meter = (share) => [percentText(share), html("span", { class: "meter", style: `--share: ${share / most}` })];
  return [
    isByNode && { title: "#", value: (row) => row.index + 1, isNumber: true, rises: true },
    isByNode && {
      title: "Node",
      value: (row) => row.node.name,
      show: (name, row) => link(name, () => goTo(row.node)),
      rises: true,
    },
    { title: "Operator", value: (row) => row.op, rises: true },
    { title: "Kernel", value: (row) => (row.role === "layout_copy" ? "layout copy" : row.kernel), rises: true },
    { title: "Provider", value: (row) => providerText(row.provider), rises: true },
    { title: "Calls", value: (row) => row.calls, isNumber: true },
    { title: "Time", value: (row) => row.ms, show: timeText, isNumber: true },
    { title: "Share", value: (row) => row.share, show: meter, isNumber: true },
    { title: "GFLOP/s", value: (row) => rate(row.flops, row), show: optional(digits), isNumber: true },
    { title: "GB/s", value: (row) => rate(row.bytes, row), show: optional(digits), isNumber: true },
    isByNode && {
      title: "Of roof",
      value: (row) => row.share_of_roof ?? 0,
      show: optional(percentText),
      isNumber: true,
    },
  ].filter(Boolean);
}

function showSteps(model, goTo) {
  const table = byId("steps").querySelector("table");
  const state = { isByNode: true, title: "Time", rises: false, shown: FIRST_ROWS };
  const update = (changes) => {
    Object.assign(state, changes);
    const rows = state.isByNode ? [...model.steps] : totalsByKernel(model.steps);
    const columns = stepColumns(rows, state.isByNode, goTo);
    const sorted = columns.find((column) => column.title === state.title);
    const { compare } = new Intl.Collator("en", { numeric: true });
    const ascending = (a, b) => (sorted.isNumber ? a - b : compare(a, b));
    rows.sort((a, b) => (state.rises ? 1 : -1) * ascending(sorted.value(a), sorted.value(b)));

    const alignment = (column) => ({ class: column.isNumber ? "number" : "" });
    const heading = (column) =>
      html(
        "th",
        { ...alignment(column), ...(column === sorted && { "aria-sort": state.rises ? "ascending" : "descending" }) },
        link(column.title, () => {
          update({ title: column.title, rises: column === sorted ? !state.rises : Boolean(column.rises) });
          table.querySelector("[aria-sort] button").focus();
        }),
      );
    const cell = (column, row) => html("td", alignment(column), (column.show ?? String)(column.value(row), row));
    const page = rows.slice(0, state.shown);
    table.tHead.replaceChildren(html("tr", {}, columns.map(heading)));
    table.tBodies[0].replaceChildren(
      ...page.map((row) =>
        html(
          "tr",
          {},
          columns.map((column) => cell(column, row)),
        ),
      ),
    );
    byId("step-count").textContent =
      `${page.length} of ${countText(rows.length, "row")}. Times are medians of ${model.runs} runs.`;
    byId("more-steps").hidden = page.length === rows.length;
  };
  byId("more-steps").onclick = () => update({ shown: state.shown + MORE_ROWS });
  for (const button of [byId("by-node"), byId("by-kernel")]) {
    button.onclick = () => {
      press(button);
      update({ isByNode: button.id === "by-node", title: "Time", rises: false, shown: FIRST_ROWS });
    };
  }
  update({});
}
