// Chooses the module, the threads and the place of the one engine that all sessions share.

import { read } from './download.js';
import type { OnBytes } from './download.js';
import { Engine } from './engine.js';
import type { MemoryUsage } from './engine.js';
import { env, MOST_MEMORY, PAGE_BYTES } from './env.js';
import { messageOf, requireInteger, requireOneOf, TenspeedError } from './error.js';
import { baseUrl, canShareMemory, IS_NODE, processorCount, supportsRelaxedSimd } from './host.js';
import { LEAST_MEMORY } from './instantiate.js';
import { startWorker } from './proxy.js';
import type { Caller } from './proxy.js';

// Beyond it, the cores of phones and laptops are slow ones or share their vector units.
const MOST_THREADS_UNASKED = 4;
const MOST_THREADS = 64;

/** @internal */
export interface Backend {
  call: Caller;
  simd: 'fixed' | 'relaxed';
}

let starting: Promise<Backend> | undefined;

/** @internal After a failure, the next call tries again. */
export function backend(onBytes?: OnBytes): Promise<Backend> {
  return (starting ??= start(onBytes).catch((error) => {
    starting = undefined;
    throw error;
  }));
}

export async function memoryUsage(): Promise<MemoryUsage> {
  return starting ? (await starting).call('memoryUsage', []) : { used: 0, reserved: 0 };
}

function chooseSimd(): Backend['simd'] {
  const { simd } = env.wasm;
  requireOneOf('env.wasm.simd', simd, [true, 'fixed', 'relaxed']);
  if (simd !== 'fixed' && supportsRelaxedSimd()) return 'relaxed';
  if (simd !== 'relaxed') return 'fixed';
  throw new TenspeedError('NotImplemented', "env.wasm.simd is 'relaxed', which is not supported here");
}

async function chooseThreads(): Promise<number> {
  const asked = requireInteger('env.wasm.numThreads', env.wasm.numThreads ?? 0, 0, MOST_THREADS);
  return canShareMemory() ? asked || Math.min(await processorCount(), MOST_THREADS_UNASKED) : 1;
}

async function chooseFolder(): Promise<string> {
  const { wasmPaths } = env.wasm;
  return wasmPaths ? new URL(String(wasmPaths).replace(/\/?$/, '/'), await baseUrl()).href : import.meta.url;
}

async function compile(url: string, onBytes?: OnBytes): Promise<WebAssembly.Module> {
  try {
    return await WebAssembly.compile((await read('the engine', url, onBytes)).bytes);
  } catch (error) {
    const reason = error instanceof TenspeedError ? error.message : `${url}: ${messageOf(error)}`;
    throw new TenspeedError('Fail', `${reason}; env.wasm.wasmPaths names the folder that has the engine's files`);
  }
}

function startHere(): ReturnType<typeof startWorker> {
  const engine = new Engine();
  return { call: (method, parameters) => Reflect.apply(engine[method], engine, parameters), stop: () => {} };
}

async function start(onBytes?: OnBytes): Promise<Backend> {
  const limit = requireInteger('env.wasm.maxMemory', env.wasm.maxMemory, LEAST_MEMORY, 2 ** 32);
  const maxMemory = Math.min(limit - (limit % PAGE_BYTES), MOST_MEMORY);
  const simd = chooseSimd();
  const [threads, folder] = await Promise.all([chooseThreads(), chooseFolder()]);
  const file = (name: string) => new URL(name, folder).href;

  const wasm = await compile(file(`tenspeed-${simd}.wasm`), onBytes);
  const { call, stop } = env.wasm.proxy && !IS_NODE ? startWorker(file('worker.js')) : startHere();
  try {
    await call('start', [{ wasm, script: file(`tenspeed-${simd}.mjs`), threads, maxMemory }]);
  } catch (error) {
    stop();
    throw error;
  }
  return { call, simd };
}
