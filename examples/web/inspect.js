import { InferenceSession, Tensor } from './tenspeed/index.js';
import { describeEngine, element, milliseconds } from './panel.js';

const TIMED_MILLISECONDS = 1500;
const LEAST_RUNS = 3;
const MOST_RUNS = 200;
const MOST_ELEMENTS = 2 ** 24;

/** An open dimension that has no name gets that of its place. */
const dimensionName = (port, axis) => port.shape[axis] || `${port.name}[${axis}]`;

/** The name and a likely size of each dimension that the inputs leave open. */
function openDimensions(session) {
  return new Map(session.inputMetadata.flatMap((port) => (port.shape ?? []).flatMap((size, axis) => {
    if (typeof size === 'number') return [];
    const isPicture = port.shape.length === 4 && axis >= 2;
    return [[dimensionName(port, axis), axis === 0 || /batch/i.test(size) ? 1 : isPicture ? 224 : 128]];
  })));
}

function madeUpTensor(port, sizes) {
  if (!port.isTensor) throw new Error(`Input '${port.name}' is not a tensor, so this page cannot make one up.`);
  const dims = port.shape.map((size, axis) => (typeof size === 'number' ? size : sizes[dimensionName(port, axis)]));
  const count = dims.reduce((product, size) => product * size, 1);
  if (count > MOST_ELEMENTS) throw new Error(`Input '${port.name}' would have over ${MOST_ELEMENTS} elements.`);
  // Ones are valid as tokens, masks and sizes alike.
  const data = {
    float32: () => new Float32Array(count).map(Math.random),
    float64: () => new Float64Array(count).map(Math.random),
    float16: () => new Uint16Array(count),
    bfloat16: () => new Uint16Array(count),
    int64: () => new BigInt64Array(count).fill(1n),
    string: () => Array(count).fill('text'),
  }[port.type]?.() ?? Array(count).fill(1);
  return new Tensor(port.type, data, dims);
}

function showPorts(panel, session, feeds = {}, outputs = {}) {
  const shape = (dims) => (dims ? `[${dims.map((size) => (size === '' ? '?' : size)).join(', ')}]` : '');
  const rows = (role, ports, values) => ports.map((port) => {
    const cells = [role, port.name, port.type ?? 'not a tensor', shape(port.shape), shape(values[port.name]?.dims)];
    return element('tr', {}, ...cells.map((text) => element('td', {}, text)));
  });
  panel.find('tbody').replaceChildren(
    ...rows('Input', session.inputMetadata, feeds), ...rows('Output', session.outputMetadata, outputs));
}

async function measure(panel, session, name) {
  const fields = panel.find('form').querySelectorAll('input');
  const sizes = Object.fromEntries([...fields].map((field) => [field.dataset.dimension, field.valueAsNumber]));
  showPorts(panel, session);
  panel.say(`Running ${name}…`, NaN);
  const feeds = Object.fromEntries(session.inputMetadata.map((port) => [port.name, madeUpTensor(port, sizes)]));
  showPorts(panel, session, feeds, await session.run(feeds));
  const times = [];
  for (let spent = 0; times.length < LEAST_RUNS || (spent < TIMED_MILLISECONDS && times.length < MOST_RUNS);) {
    panel.say(`Running ${name}…`, Math.min(spent / TIMED_MILLISECONDS, times.length / LEAST_RUNS));
    const start = performance.now();
    await session.run(feeds);
    times.push(performance.now() - start);
    spent += times.at(-1);
  }
  const median = times.sort((a, b) => a - b)[times.length >> 1];
  panel.say(`${name}: ${milliseconds(median)}, the median of ${times.length} runs (${describeEngine(session)}).`);
}

export function startInspector(panel) {
  let session;
  let model;

  panel.onFiles(async (files) => {
    panel.find('.result').hidden = true;
    await session?.release();
    model = files.find(({ name }) => /\.(onnx|ort)$/i.test(name)) ?? files[0];
    const externalData = files.filter((file) => file !== model).map((file) => ({ path: file.name, data: file }));
    session = await panel.whileLoading(model.name, (onProgress) =>
      InferenceSession.create(model, { externalData, onProgress }));
    panel.find('form span').replaceChildren(...Array.from(openDimensions(session), ([name, value]) => {
      const field = element('input', { type: 'number', min: 0, required: true, value });
      field.dataset.dimension = name;
      return element('label', {}, name, field);
    }));
    panel.find('.result').hidden = false;
    await measure(panel, session, model.name);
  });

  panel.find('form').onsubmit = (event) => {
    event.preventDefault();
    panel.queue(() => measure(panel, session, model.name));
  };
}
