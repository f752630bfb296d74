import { ERROR_CODES, TenspeedError } from './error.js';
import type { Instance } from './instantiate.js';

export interface Block {
  address: number;
  length: number;
}

/** The module's memory during one call. */
export class Heap {
  private readonly blocks: number[] = [];

  constructor(private readonly instance: Instance) {}

  /** The copy lasts until `free`. */
  put(what: string, bytes: Uint8Array): Block {
    const { length } = bytes;
    const address = length < 2 ** 31 ? this.instance.exports._malloc(Math.max(length, 1)) >>> 0 : 0;
    if (address === 0) {
      throw new TenspeedError('RuntimeException', `out of memory: cannot allocate ${length} bytes for ${what}`);
    }
    this.blocks.push(address);
    this.view({ address, length }).set(bytes);
    return { address, length };
  }

  /** The memory may have grown since the last one was made. */
  view({ address, length }: Block): Uint8Array {
    return new Uint8Array(this.instance.memory.buffer, address, length);
  }

  /** The blocks that the reply names last until `free`. */
  ask<Reply>(answer: (request: number) => number, request: object): Reply {
    const reply = answer(this.put('the request', new TextEncoder().encode(`${JSON.stringify(request)}\0`)).address);
    if (reply !== 0) return JSON.parse(this.text(reply));
    const { exports } = this.instance;
    throw new TenspeedError(ERROR_CODES[exports._web_error_code()], this.text(exports._web_error()));
  }

  free(): void {
    this.instance.exports._web_forget_reply();
    for (const address of this.blocks) this.instance.exports._free(address);
  }

  private text(address: number): string {
    const rest = new Uint8Array(this.instance.memory.buffer, address >>> 0);
    // A decoder refuses shared memory.
    return new TextDecoder().decode(rest.slice(0, rest.indexOf(0)));
  }
}
