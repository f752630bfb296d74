// Elements and figures as text. A string only ever becomes a text node, since names come from the model.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const link = (text, click) => html("button", { class: "link", title: text, click }, text);
const legendItem = (text, attributes) => html("span", {}, html("i", attributes), text);
const legendDot = (text, tone) => legendItem(text, { class: "dot", style: `background: var(--${tone})` });

function press(chosen) {
  for (const button of chosen.parentElement.children) button.setAttribute("aria-pressed", button === chosen);
}

function showTip(event, ...lines) {
  const tip = byId("tip");
  tip.replaceChildren(...lines.map((line) => html("div", {}, line)));
  tip.hidden = false;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

const hideTip = () => (byId("tip").hidden = true);

const digits = (number) => String(Number(number.toPrecision(3)));
const countText = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const percentText = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;

function scaledText(number, units) {
  let unit = 0;
  for (; number >= 999.5 && unit < units.length - 1; ++unit) number /= 1000;
  return `${digits(number)} ${units[unit]}`;
}

const timeText = (ms) => scaledText(ms * 1000, ["\u00b5s", "ms", "s"]);
const bytesText = (bytes) => scaledText(bytes, ["B", "kB", "MB", "GB", "TB"]);
const flopsText = (flops) => scaledText(flops, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const providerText = (provider) => provider.replace(/ExecutionProvider$/, "");

const sumOf = (items, amount) => items.reduce((sum, item) => sum + amount(item), 0);
const mostOf = (items, amount) => items.reduce((most, item) => Math.max(most, amount(item)), 0);
