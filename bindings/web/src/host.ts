// What differs between a page, a worker and Node.

export const IS_NODE = (() => {
  const { process } = globalThis as { process?: { type?: string; versions?: { node?: string } } };
  return process?.versions?.node !== undefined && process.type !== 'renderer';
})();

/** Bundlers leave it alone. */
export function importAtRunTime(specifier: string) {
  return import(/* webpackIgnore: true */ /* @vite-ignore */ specifier);
}

export function canShareMemory(): boolean {
  return IS_NODE || (globalThis.crossOriginIsolated === true && typeof Worker !== 'undefined');
}

export async function processorCount(): Promise<number> {
  return IS_NODE ? (await importAtRunTime('node:os')).availableParallelism() : navigator.hardwareConcurrency || 1;
}

export function supportsRelaxedSimd(): boolean {
  // (module (func (param v128) (result v128) (f32x4.relaxed_madd (local.get 0) (local.get 0) (local.get 0))))
  const header = [0, 97, 115, 109, 1, 0, 0, 0];
  const types = [1, 6, 1, 96, 1, 123, 1, 123];
  const functions = [3, 2, 1, 0];
  const code = [10, 13, 1, 11, 0, 32, 0, 32, 0, 32, 0, 253, 133, 2, 11];
  return WebAssembly.validate(new Uint8Array([...header, ...types, ...functions, ...code]));
}

/** What a relative URL is relative to. */
export async function baseUrl(): Promise<string> {
  if (IS_NODE) return (await importAtRunTime('node:url')).pathToFileURL('./').href;
  return globalThis.document?.baseURI ?? location.href;
}

/** A worker's script must be of the page's origin, but may import one that is not. */
export function workerScript(url: string): string {
  if (new URL(url).origin === location.origin) return url;
  return URL.createObjectURL(new Blob([`import ${JSON.stringify(url)};`], { type: 'text/javascript' }));
}
