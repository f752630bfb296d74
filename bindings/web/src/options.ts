import type { Source } from './download.js';
import { env } from './env.js';
import { invalid, requireInteger, requireOneOf, TenspeedError } from './error.js';

export interface Progress {
  /** The engine and the files are downloaded side by side, and then the model is optimised. */
  stage: 'engine' | 'model' | 'externalData' | 'optimize';
  /** In bytes. `total` is 0 if it is not known. */
  loaded: number;
  total: number;
}

export interface SessionOptions {
  /** It must include 'wasm' or 'cpu', which are the same. The report lists the others as not available. */
  executionProviders?: readonly (string | { readonly name: string })[];
  graphOptimizationLevel?: 'disabled' | 'basic' | 'extended' | 'layout' | 'all';
  /** At most `env.wasm.numThreads`. */
  intraOpNumThreads?: number;
  freeDimensionOverrides?: { readonly [name: string]: number };
  /** `path` is the location that the model gives. A string is both path and URL. */
  externalData?: readonly (string | { path: string; data: Source })[];
  logSeverityLevel?: 0 | 1 | 2 | 3 | 4;
  /** Config entries, nested at the dots of their keys. */
  extra?: Record<string, unknown>;
  onProgress?: (progress: Progress) => void;

  // These change no result, and are ignored.
  enableCpuMemArena?: boolean;
  enableMemPattern?: boolean;
  executionMode?: 'sequential' | 'parallel';
  interOpNumThreads?: number;
  logId?: string;
  logVerbosityLevel?: number;
}

const LEVELS = { disabled: 0, basic: 1, extended: 2, layout: 3, all: 99 };
const LOG_LEVELS = ['verbose', 'info', 'warning', 'error', 'fatal'];
const CPU = 'CPUExecutionProvider';

function configEntries(nested: object, prefix: string): [string, string][] {
  return Object.entries(nested).flatMap(([key, value]): [string, string][] => {
    if (typeof value === 'object' && value !== null) return configEntries(value, `${prefix}${key}.`);
    return value === undefined ? [] : [[prefix + key, String(typeof value === 'boolean' ? Number(value) : value)]];
  });
}

function providerNames(given: SessionOptions['executionProviders'] = []): string[] {
  if (!Array.isArray(given)) throw invalid('executionProviders', 'an array', given);
  const names = given.map((provider) => String(provider?.name ?? provider).replace(/^(wasm|cpu)$/, CPU));
  if (names.length === 0 || names.includes(CPU)) return names;
  throw new TenspeedError('EPFail', `executionProviders must include 'wasm' or 'cpu', got ${names.join(', ')}`);
}

/** @internal As native/exports.cpp reads them. */
export function engineOptions(options: SessionOptions): object {
  const level = options.graphOptimizationLevel ?? 'all';
  requireOneOf('graphOptimizationLevel', level, Object.keys(LEVELS));
  const severity = options.logSeverityLevel ?? requireOneOf('env.logLevel', env.logLevel, LOG_LEVELS);
  const dimensions = options.freeDimensionOverrides ?? {};
  for (const [name, size] of Object.entries(dimensions)) {
    requireInteger(`freeDimensionOverrides.${name}`, size, 0, Number.MAX_SAFE_INTEGER);
  }
  return {
    level: LEVELS[level],
    threads: requireInteger('intraOpNumThreads', options.intraOpNumThreads ?? 0, 0, 2 ** 31 - 1),
    logSeverity: requireInteger('logSeverityLevel', severity, 0, 4),
    config: Object.fromEntries(configEntries(options.extra ?? {}, '')),
    dimensions,
    providers: providerNames(options.executionProviders),
  };
}
