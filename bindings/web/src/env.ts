export type LogLevel = 'verbose' | 'info' | 'warning' | 'error' | 'fatal';

export interface Env {
  /** For sessions that give no `logSeverityLevel`. */
  logLevel: LogLevel;
  /** These are read when the first session is created. */
  readonly wasm: {
    /** 0 means one for each processor, up to four. A page that is not cross-origin isolated always gets one. */
    numThreads: number;
    /** Runs the engine in a worker, so that it never blocks the page. Node ignores it. */
    proxy: boolean;
    /** `true` means relaxed SIMD where it is supported, whose last bits depend on the processor. */
    simd: true | 'fixed' | 'relaxed';
    /** The URL of the folder that has the files of `dist`, if they are not beside this script. */
    wasmPaths?: string | URL;
    /** In bytes. */
    maxMemory: number;
  };
}

export const PAGE_BYTES = 2 ** 16;
/** A whole 4 GiB would have a size of 0 in 32 bits. */
export const MOST_MEMORY = 2 ** 32 - PAGE_BYTES;

export const env: Env = {
  logLevel: 'warning',
  wasm: { numThreads: 0, proxy: false, simd: true, maxMemory: MOST_MEMORY },
};
