// What the two halves of the page share: a place to drop files, a status line and a progress bar.

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const milliseconds = (time) => `${time.toFixed(time < 10 ? 2 : time < 100 ? 1 : 0)} ms`;

export function describeEngine({ report: { threads, simd } }) {
  return `${threads} thread${threads > 1 ? 's' : ''}, ${simd === 'relaxed' ? 'relaxed ' : ''}SIMD`;
}

export class Panel {
  #section;
  #jobs = Promise.resolve();

  constructor(selector) {
    this.#section = document.querySelector(selector);
  }

  find(selector) {
    return this.#section.querySelector(selector);
  }

  /** `progress` is a fraction, NaN for an unknown one, or absent when nothing is going on. */
  say(text, progress, isError = false) {
    const [status, bar] = [this.find('.status'), this.find(':scope > progress')];
    status.textContent = text;
    status.classList.toggle('error', isError);
    bar.hidden = progress === undefined;
    if (Number.isFinite(progress)) bar.value = progress;
    else bar.removeAttribute('value');
  }

  /** Runs a job after the earlier ones, and shows its failure. */
  queue(job) {
    this.#jobs = this.#jobs.then(job).catch((error) => this.say(error.message, undefined, true));
  }

  onFiles(use) {
    const input = this.find('input[type=file]');
    const take = (...files) => files.length > 0 && this.queue(() => use(files));
    input.onchange = () => {
      take(...input.files);
      input.value = ''; // so that the same file can be chosen again
    };
    this.#section.ondragover = () => this.#section.classList.add('dragging');
    this.#section.ondragleave = () => this.#section.classList.remove('dragging');
    this.#section.ondrop = (event) => {
      this.#section.classList.remove('dragging');
      take(...event.dataTransfer.files);
    };
  }

  /** Calls `create` with an `onProgress` for `InferenceSession.create`. */
  async whileLoading(name, create) {
    const stages = new Map();
    let isLoading = true; // one download may go on after another has failed
    const onProgress = (progress) => {
      if (!isLoading) return;
      if (progress.stage === 'optimize') return this.say(`Optimising ${name}…`, NaN);
      stages.set(progress.stage, progress);
      const sum = (key) => [...stages.values()].reduce((bytes, stage) => bytes + stage[key], 0);
      const isKnown = [...stages.values()].every(({ total }) => total > 0);
      const [loaded, total] = ['loaded', 'total'].map((key) => (sum(key) / 1e6).toFixed(1));
      this.say(`Loading ${name}: ${loaded}${isKnown ? ` of ${total}` : ''} MB`, isKnown ? sum('loaded') / sum('total') : NaN);
    };
    this.say(`Loading ${name}…`, NaN);
    try {
      return await create(onProgress);
    } finally {
      isLoading = false;
    }
  }
}
