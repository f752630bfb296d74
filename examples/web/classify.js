import { InferenceSession, Tensor } from './tenspeed/index.js';
import { describeEngine, element, milliseconds } from './panel.js';

// As the model was trained.
const SIDE = 224;
const CROP = 0.95;
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];

async function drawCentre(file, context) {
  const whole = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read.`);
  });
  const side = Math.ceil(Math.min(whole.width, whole.height) * CROP);
  const resizing = { resizeWidth: SIDE, resizeHeight: SIDE, resizeQuality: 'high' };
  const centre = await createImageBitmap(whole, (whole.width - side) / 2, (whole.height - side) / 2, side, side, resizing);
  context.fillStyle = 'white'; // behind what is transparent
  context.fillRect(0, 0, SIDE, SIDE);
  context.drawImage(centre, 0, 0, SIDE, SIDE);
  whole.close();
}

function toTensor({ data }) {
  const planes = new Float32Array(3 * SIDE * SIDE);
  for (let channel = 0; channel < 3; ++channel) {
    for (let pixel = 0; pixel < SIDE * SIDE; ++pixel) {
      planes[channel * SIDE * SIDE + pixel] = (data[4 * pixel + channel] / 255 - MEAN[channel]) / DEVIATION[channel];
    }
  }
  return new Tensor(planes, [1, 3, SIDE, SIDE]);
}

function bestClasses(probabilities, labels) {
  const best = [...labels.keys()].sort((a, b) => probabilities[b] - probabilities[a]).slice(0, 5);
  return best.map((i) => element('li', {},
    element('span', {}, labels[i]),
    element('span', {}, `${(100 * probabilities[i]).toFixed(1)}%`),
    element('progress', { value: probabilities[i], ariaHidden: true })));
}

export function startClassifier(panel) {
  const context = panel.find('canvas').getContext('2d', { willReadFrequently: true });
  let session;
  let labels;

  async function load() {
    session ??= await panel.whileLoading('ResNet-18', (onProgress) =>
      InferenceSession.create('resnet18/model.onnx', { onProgress }));
    labels ??= await (await fetch('resnet18/labels.json')).json();
    panel.say(`Ready: ${describeEngine(session)}.`);
  }

  panel.queue(load);
  panel.onFiles(async ([file]) => {
    await load();
    panel.say(`Classifying ${file.name}…`, NaN);
    panel.find('.result').hidden = true;
    await drawCentre(file, context);
    const image = toTensor(context.getImageData(0, 0, SIDE, SIDE));
    const start = performance.now();
    const { probabilities } = await session.run({ image });
    panel.say(`${file.name}: ${milliseconds(performance.now() - start)} (${describeEngine(session)}).`);
    panel.find('ol').replaceChildren(...bestClasses(probabilities.data, labels));
    panel.find('.result').hidden = false;
  });
}
