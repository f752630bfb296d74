// What the tests ask of the package, wherever it runs. A job and its result are JSON.

import { CHECKS } from './checks.js';

const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const toBase64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));

function encode(value) {
  if (value === null) return null;
  if (Array.isArray(value)) return value.map(encode);
  const { type, dims, data } = value;
  return { type, dims, data: type === 'string' ? data : toBase64(new Uint8Array(data.buffer)) };
}

const TASKS = {
  /** The outputs of each case, or its error. */
  async answer({ InferenceSession, Tensor }, { cases, keep }) {
    const decode = ({ type, array, data, dims }) =>
      new Tensor(type, array ? new globalThis[array](fromBase64(data).buffer) : data, dims);
    const answers = [];
    for (const { model, file, options, feeds } of cases) {
      let session;
      try {
        session = await InferenceSession.create(file ?? fromBase64(model), options);
        const outputs = await session.run(Object.fromEntries(feeds.map((feed) => [feed.name, decode(feed)])));
        const { simd, threads } = session.report;
        answers.push({ outputs: session.outputNames.map((name) => encode(outputs[name])), simd, threads });
      } catch (error) {
        answers.push({ error: `${error.code}: ${error.message}` });
      }
      if (!keep) await session?.release();
    }
    return answers;
  },

  /** The answers, while all the sessions live, and the memory that they then take. */
  async hoard(tenspeed, { cases }) {
    return [await TASKS.answer(tenspeed, { cases, keep: true }), await tenspeed.memoryUsage()];
  },

  /** The answers, if the first run of all traps. */
  async trap(tenspeed, { cases }) {
    const { instantiate } = WebAssembly;
    WebAssembly.instantiate = async (...given) => {
      WebAssembly.instantiate = instantiate;
      const web_run = () => {
        throw new WebAssembly.RuntimeError('unreachable');
      };
      return { exports: { ...(await instantiate(...given)).exports, web_run } };
    };
    return TASKS.answer(tenspeed, { cases });
  },

  /** For each check, null or what went wrong. */
  async check(tenspeed, { models }) {
    const bytes = Object.fromEntries(Object.entries(models).map(([name, text]) => [name, fromBase64(text)]));
    const failures = {};
    for (const [name, check] of Object.entries(CHECKS)) {
      failures[name] = await check(tenspeed, bytes).then(() => null, (error) => error.stack);
    }
    return failures;
  },
};

export function perform(tenspeed, job) {
  Object.assign(tenspeed.env.wasm, job.wasm);
  return TASKS[job.task](tenspeed, job);
}
