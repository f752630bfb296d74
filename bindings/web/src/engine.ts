// The engine on the thread that computes. All that goes in and out can be posted to another thread.

import { fromEngineBytes, isNumeric, toEngineBytes } from './elements.js';
import type { DataTypeMap, ElementType, NumericData } from './elements.js';
import { messageOf, TenspeedError } from './error.js';
import { Heap } from './heap.js';
import type { Block } from './heap.js';
import { instantiate } from './instantiate.js';
import type { Exports, Instance, Setup } from './instantiate.js';

export interface PlainTensor {
  type: ElementType;
  dims: readonly number[];
  data: DataTypeMap[ElementType];
}
export type PlainFeed = PlainTensor & { name: string; size: number };
export type PlainValue = PlainTensor | PlainValue[] | Map<unknown, unknown> | null;

export type ValueMetadata =
  | { readonly name: string; readonly isTensor: false }
  | {
      readonly name: string;
      readonly isTensor: true;
      readonly type: ElementType;
      /** A string is the name of a dimension that is left open, or empty. */
      readonly shape: readonly (number | string)[];
    };

export interface LoadRequest {
  model: Uint8Array;
  externalData: { path: string; bytes: Uint8Array }[];
  options: object;
}

export interface Loaded {
  session: number;
  inputs: ValueMetadata[];
  outputs: ValueMetadata[];
  report: string;
}

export interface MemoryUsage {
  /** The bytes that the engine has allocated and not freed. */
  used: number;
  /** The size of the module's memory, which never shrinks. */
  reserved: number;
}

type HeapTensor = { type: string; dims: number[] } & ({ strings: string[] } | { block: Block });
type HeapValue = HeapTensor | { items: HeapValue[] } | { keys: HeapTensor; values: HeapTensor } | null;

function putFeed(heap: Heap, { name, type, dims, size, data }: PlainFeed): object {
  if (type === 'string') return { name, type, dims, strings: data };
  return { name, type, dims, block: heap.put(`input '${name}'`, toEngineBytes(type, data as NumericData, size)) };
}

function takeTensor(heap: Heap, name: string, tensor: HeapTensor): PlainTensor {
  const { type, dims } = tensor;
  if ('strings' in tensor) return { type: 'string', dims, data: tensor.strings };
  if (!isNumeric(type)) {
    throw new TenspeedError('NotImplemented', `output '${name}' is ${type}, for which JavaScript has no array`);
  }
  return { type, dims, data: fromEngineBytes(type, heap.view(tensor.block)) };
}

function takeValue(heap: Heap, name: string, value: HeapValue): PlainValue {
  if (value === null) return null;
  if ('items' in value) return value.items.map((item) => takeValue(heap, name, item));
  if ('dims' in value) return takeTensor(heap, name, value);
  const [keys, values] = [value.keys, value.values].map((tensor) => takeTensor(heap, name, tensor).data);
  return new Map(Array.from(keys as ArrayLike<unknown>, (key, i) => [key, values[i]]));
}

/** Running out of stack has no class of its own. */
function isTrap(error: unknown): boolean {
  if (error instanceof TenspeedError) return false;
  return error instanceof WebAssembly.RuntimeError || /call stack|recursion/.test(messageOf(error));
}

/** @internal */
export class Engine {
  private setup!: Setup;
  private starting?: Promise<Instance>;
  private instance?: Instance;
  private readonly sessions = new Set<number>();
  private lastSession = 0;
  private crash = '';

  async start(setup: Setup): Promise<void> {
    this.setup = setup;
    await this.started();
  }

  async load({ model, externalData, options }: LoadRequest): Promise<Loaded> {
    await this.started();
    const session = ++this.lastSession;
    const loaded = this.call((heap, exports) => heap.ask<Loaded>(exports._web_load, {
      session,
      options,
      model: heap.put('the model', model),
      externalData: externalData.map(({ path, bytes }) => ({ path, block: heap.put(`'${path}'`, bytes) })),
    }));
    this.sessions.add(session);
    return { ...loaded, session };
  }

  async run(session: number, feeds: PlainFeed[], outputs: readonly string[]): Promise<PlainValue[]> {
    if (!this.sessions.has(session)) throw this.crashError();
    return this.call((heap, exports) => {
      const request = { session, outputs, feeds: feeds.map((feed) => putFeed(heap, feed)) };
      return heap.ask<HeapValue[]>(exports._web_run, request).map((value, i) => takeValue(heap, outputs[i], value));
    });
  }

  async release(session: number): Promise<void> {
    if (this.sessions.delete(session)) this.call((_, exports) => exports._web_release(session));
  }

  async memoryUsage(): Promise<MemoryUsage> {
    const { exports, memory } = await this.started();
    return { used: exports._web_bytes_in_use() >>> 0, reserved: memory.buffer.byteLength };
  }

  private started(): Promise<Instance> {
    return (this.starting ??= instantiate(this.setup).then(
      (instance) => (this.instance = instance),
      (error) => {
        this.starting = undefined;
        throw error;
      },
    ));
  }

  private call<Result>(action: (heap: Heap, exports: Exports) => Result): Result {
    const { instance } = this;
    if (!instance) throw this.crashError();
    const heap = new Heap(instance);
    try {
      return action(heap, instance.exports);
    } catch (error) {
      if (!isTrap(error)) throw error;
      // A trap runs no destructors, so nothing in the module can be trusted. The next session gets a new one.
      instance.exports.PThread.terminateAllThreads();
      this.instance = this.starting = undefined;
      this.sessions.clear();
      this.crash = messageOf(error);
      throw this.crashError();
    } finally {
      if (this.instance) heap.free();
    }
  }

  private crashError(): TenspeedError {
    return new TenspeedError('Fail', `the engine stopped, and its sessions must be created again: ${this.crash}`);
  }
}
