import { backend } from './backend.js';
import type { Backend } from './backend.js';
import { read } from './download.js';
import type { Source } from './download.js';
import { bytesOf } from './elements.js';
import type { Loaded, PlainFeed, PlainValue, ValueMetadata as Metadata } from './engine.js';
import { invalid, requireInteger, TenspeedError } from './error.js';
import { engineOptions } from './options.js';
import type { Progress as LoadProgress, SessionOptions as Options } from './options.js';
import { Tensor } from './tensor.js';

export declare namespace InferenceSession {
  type SessionOptions = Options;
  type Progress = LoadProgress;
  type ValueMetadata = Metadata;
  type FeedsType = { readonly [name: string]: Tensor };
  /** Names of outputs, or for each name null or a tensor to fill. */
  type FetchesType = readonly string[] | { readonly [name: string]: Tensor | null };
  /** Despite this type, a sequence comes as an array, a map as a Map and an absent optional as null. */
  type OnnxValueMapType = { [name: string]: Tensor };
  type ReturnType = OnnxValueMapType;

  interface RunOptions {
    /** A run that starts with this set fails. */
    terminate?: boolean;
    tag?: string;
    logSeverityLevel?: number;
    logVerbosityLevel?: number;
  }

  /** The native session's report, and which module runs. */
  interface Report {
    simd: 'fixed' | 'relaxed';
    threads: number;
    providers: { name: string; available: boolean; reason: string }[];
    passes: { name: string; rewrites: number }[];
    nodes: { name: string; op: string; provider: string; kernel: string; sources: string[] }[];
  }
}

const RUN_OPTIONS = ['terminate', 'tag', 'logSeverityLevel', 'logVerbosityLevel', 'extra'];

/** Another library's tensors are taken too, and are checked as ours are. */
function checkedTensor(what: string, value: unknown): Tensor {
  if (typeof (value as Tensor | null)?.type !== 'string') throw invalid(what, 'a Tensor', value);
  try {
    const { type, data, dims } = value as Tensor;
    return new Tensor(type, data, dims);
  } catch (error) {
    throw error instanceof TenspeedError ? new TenspeedError(error.code, `${what}: ${error.message}`) : error;
  }
}

function plainFeeds(feeds: InferenceSession.FeedsType): PlainFeed[] {
  if (typeof feeds !== 'object' || feeds === null || Symbol.iterator in feeds || feeds instanceof Tensor) {
    throw invalid('the feeds', 'an object with a Tensor for the name of each input', feeds);
  }
  return Object.entries(feeds).map(([name, feed]) => {
    const { type, data, dims, size } = checkedTensor(`input '${name}'`, feed);
    return { name, type, data, dims, size };
  });
}

function toValue(plain: PlainValue): unknown {
  if (plain === null || plain instanceof Map) return plain;
  return Array.isArray(plain) ? plain.map(toValue) : new Tensor(plain.type, plain.data, plain.dims);
}

function fill(name: string, target: Tensor, result: Tensor): Tensor {
  const { data } = checkedTensor(`the tensor for output '${name}'`, target);
  const [given, needed] = [target, result].map((tensor) => `${tensor?.type} [${tensor?.dims}]`);
  if (given !== needed) {
    throw new TenspeedError('InvalidArgument', `the tensor for output '${name}' must be ${needed}, got ${given}`);
  }
  if (Array.isArray(data)) Object.assign(data, result.data);
  else bytesOf(data).set(bytesOf(result.data as ArrayBufferView));
  return target;
}

/** The engine knows a model only by its bytes. */
function inTermsOf(modelName: string, error: unknown): unknown {
  if (!(error instanceof TenspeedError)) return error;
  const message = error.message
    .replace(/^model bytes/, (unnamed) => modelName || unnamed)
    .replace(/load the model from its path$/, 'give it in the option externalData');
  return new TenspeedError(error.code, message);
}

export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Metadata[];
  readonly outputMetadata: readonly Metadata[];
  readonly report: InferenceSession.Report;
  readonly #backend: Backend;
  readonly #modelName: string;
  #handle?: number;

  private constructor(backend: Backend, modelName: string, loaded: Loaded) {
    this.#backend = backend;
    this.#modelName = modelName;
    this.#handle = loaded.session;
    this.inputMetadata = loaded.inputs;
    this.outputMetadata = loaded.outputs;
    this.inputNames = loaded.inputs.map(({ name }) => name);
    this.outputNames = loaded.outputs.map(({ name }) => name);
    this.report = { ...JSON.parse(loaded.report), simd: backend.simd };
  }

  /** Loads an ONNX or .ort model. Bytes are not needed afterwards. */
  static create(model: Source, options?: Options): Promise<InferenceSession>;
  static create(
    model: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: Options,
  ): Promise<InferenceSession>;
  static async create(model: Source, second?: Options | number, length?: number, last?: Options) {
    if (typeof second !== 'number') return InferenceSession.load(model, second ?? {});
    const { bytes } = await read('the model', model);
    const start = requireInteger('byteOffset', second, 0, bytes.length);
    const end = start + requireInteger('byteLength', length ?? bytes.length - start, 0, bytes.length - start);
    return InferenceSession.load(bytes.subarray(start, end), last ?? {});
  }

  private static async load(source: Source, given: Options): Promise<InferenceSession> {
    const options = engineOptions(given);
    const progress = (stage: LoadProgress['stage']) => (loaded: number, total: number) =>
      given.onProgress?.({ stage, loaded, total });
    const readExternal = async (file: string | { path: string; data: Source }) => {
      const { path, data } = typeof file === 'string' ? { path: file, data: file } : file;
      if (typeof path !== 'string') throw invalid('the path of external data', 'a string', path);
      return { path: path.replace(/^\.\//, ''), ...(await read(`'${path}'`, data, progress('externalData'))) };
    };
    const [started, model, externalData] = await Promise.all([
      backend(progress('engine')),
      read('the model', source, progress('model')),
      Promise.all((given.externalData ?? []).map(readExternal)),
    ]);
    progress('optimize')(0, 0);
    const transfer = [model, ...externalData].filter(({ isOwn }) => isOwn).map(({ bytes }) => bytes.buffer);
    try {
      const loaded = await started.call('load', [{ model: model.bytes, externalData, options }], transfer);
      return new InferenceSession(started, model.name, loaded);
    } catch (error) {
      throw inTermsOf(model.name, error);
    }
  }

  /** The feeds are read before it returns, and the outputs share memory with nothing else. */
  run(feeds: InferenceSession.FeedsType, options?: InferenceSession.RunOptions): Promise<InferenceSession.ReturnType>;
  run(
    feeds: InferenceSession.FeedsType,
    fetches: InferenceSession.FetchesType,
    options?: InferenceSession.RunOptions,
  ): Promise<InferenceSession.ReturnType>;
  async run(feeds: InferenceSession.FeedsType, second?: object, third?: InferenceSession.RunOptions) {
    if (this.#handle === undefined) throw new TenspeedError('InvalidArgument', 'the session has been released');
    if (typeof (second ?? {}) !== 'object') throw invalid('the fetches', 'an array or an object', second);
    const isOption = (key: string) => RUN_OPTIONS.includes(key) && !this.outputNames.includes(key);
    const hasFetches = Array.isArray(second) || !Object.keys(second ?? {}).every(isOption);
    const options: InferenceSession.RunOptions | undefined = hasFetches ? third : second ?? third;
    if (options?.terminate) throw new TenspeedError('Fail', 'the run was terminated');

    const asked = hasFetches ? (second as object) : this.outputNames;
    const targets: [string, Tensor | null][] = Array.isArray(asked)
      ? asked.map((name) => [String(name), null])
      : Object.entries(asked);
    if (targets.length === 0) throw new TenspeedError('InvalidArgument', 'the fetches must name an output');
    try {
      const values = await this.#backend.call('run', [this.#handle, plainFeeds(feeds), targets.map(([name]) => name)]);
      return Object.fromEntries(targets.map(([name, target], i) => {
        const result = toValue(values[i]) as Tensor;
        return [name, target ? fill(name, target, result) : result];
      }));
    } catch (error) {
      throw inTermsOf(this.#modelName, error);
    }
  }

  /** Frees the session's memory, after the runs that have been started. */
  async release(): Promise<void> {
    const handle = this.#handle;
    this.#handle = undefined;
    if (handle !== undefined) await this.#backend.call('release', [handle]);
  }
}
