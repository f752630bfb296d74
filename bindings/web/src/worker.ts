// The script of the worker that `env.wasm.proxy` asks for.

import { Engine } from './engine.js';
import { messageOf, TenspeedError } from './error.js';
import type { Call, Reply } from './proxy.js';

const engine = new Engine();

function buffersOf(result: unknown): ArrayBuffer[] {
  if (Array.isArray(result)) return result.flatMap(buffersOf);
  const data = (result as { data?: unknown } | null)?.data;
  return ArrayBuffer.isView(data) ? [data.buffer] : [];
}

onmessage = async ({ data: { id, method, parameters } }: MessageEvent<Call>) => {
  let reply: Reply;
  try {
    reply = { id, result: await Reflect.apply(engine[method], engine, parameters) };
  } catch (error) {
    reply = { id, error: { code: error instanceof TenspeedError ? error.code : 'Fail', message: messageOf(error) } };
  }
  postMessage(reply, { transfer: buffersOf(reply.result) });
};
