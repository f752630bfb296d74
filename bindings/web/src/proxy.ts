// The page's end of an engine in a worker.

import type { Engine } from './engine.js';
import { TenspeedError } from './error.js';
import type { ErrorCode } from './error.js';
import { workerScript } from './host.js';

export interface Call {
  id: number;
  method: keyof Engine;
  parameters: unknown[];
}

export interface Reply {
  id: number;
  result?: unknown;
  error?: { code: ErrorCode; message: string };
}

/** Calls a method of the engine. The buffers in `transfer` may be taken from the caller. */
export type Caller = <Method extends keyof Engine>(
  method: Method,
  parameters: Parameters<Engine[Method]>,
  transfer?: ArrayBuffer[],
) => ReturnType<Engine[Method]>;

export function startWorker(script: string): { call: Caller; stop: () => void } {
  const worker = new Worker(workerScript(script), { type: 'module' });
  const waiting = new Map<number, { resolve: (result: unknown) => void; reject: (error: Error) => void }>();
  let lastId = 0;
  let failure: TenspeedError | undefined;

  worker.onmessage = ({ data: { id, result, error } }: MessageEvent<Reply>) => {
    if (error) waiting.get(id)?.reject(new TenspeedError(error.code, error.message));
    else waiting.get(id)?.resolve(result);
    waiting.delete(id);
  };
  worker.onerror = (event) => {
    failure = new TenspeedError('Fail', `${script}: the worker failed: ${event.message ?? 'it cannot be loaded'}`);
    for (const { reject } of waiting.values()) reject(failure);
    waiting.clear();
  };

  const call = (method: keyof Engine, parameters: unknown[], transfer: ArrayBuffer[] = []) =>
    new Promise((resolve, reject) => {
      if (failure) throw failure;
      worker.postMessage({ id: ++lastId, method, parameters }, transfer);
      waiting.set(lastId, { resolve, reject });
    });
  return { call: call as Caller, stop: () => worker.terminate() };
}
