// Starts the WebAssembly module, and its threads.

import { PAGE_BYTES } from './env.js';
import { messageOf, TenspeedError } from './error.js';
import { importAtRunTime, IS_NODE, workerScript } from './host.js';

/** As the module was linked. */
export const LEAST_MEMORY = 16 * 2 ** 20;

export interface Setup {
  wasm: WebAssembly.Module;
  /** The URL of Emscripten's script for it. */
  script: string;
  threads: number;
  maxMemory: number;
}

/** The functions of native/exports.cpp. An address beyond 2 GiB comes as a negative number. */
export interface Exports {
  _malloc(bytes: number): number;
  _free(address: number): void;
  _web_load(request: number): number;
  _web_run(request: number): number;
  _web_release(session: number): void;
  _web_forget_reply(): void;
  _web_error(): number;
  _web_error_code(): number;
  _web_bytes_in_use(): number;
  PThread: { terminateAllThreads(): void };
}

export interface Instance {
  exports: Exports;
  memory: WebAssembly.Memory;
}

export async function instantiate({ wasm, script, threads, maxMemory }: Setup): Promise<Instance> {
  try {
    // Any page may make a shared memory. Only giving it to a worker needs cross-origin isolation.
    const pages = { initial: LEAST_MEMORY / PAGE_BYTES, maximum: maxMemory / PAGE_BYTES };
    const memory = new WebAssembly.Memory({ ...pages, shared: true });
    const { default: start } = await importAtRunTime(script);
    const exports = await new Promise<Exports>((resolve, reject) => {
      // While it starts, the module prints only if a worker fails to load, and would then wait for ever.
      let print = (line: string) => reject(new Error(line));
      start({
        threads,
        maxMemory,
        wasmMemory: memory,
        mainScriptUrlOrBlob: IS_NODE || threads === 1 ? undefined : workerScript(script),
        printErr: (line: string) => print(line),
        instantiateWasm(imports: WebAssembly.Imports, done: (made: WebAssembly.Instance, of: unknown) => void) {
          WebAssembly.instantiate(wasm, imports).then((instance) => done(instance, wasm)).catch(reject);
        },
      }).then((started: Exports) => {
        print = (line) => console.warn(line);
        resolve(started);
      }, reject);
    });
    return { exports, memory };
  } catch (error) {
    throw new TenspeedError('Fail', `${script}: the engine cannot start: ${messageOf(error)}`);
  }
}
