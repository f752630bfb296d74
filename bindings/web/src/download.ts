// Bytes from wherever the caller has them.

import { bytesOf, className } from './elements.js';
import { invalid, messageOf, TenspeedError } from './error.js';
import { importAtRunTime, IS_NODE } from './host.js';

/** In Node, a string that is no URL is a path. */
export type Source = string | URL | Blob | ArrayBufferLike | ArrayBufferView;

/** `total` is 0 if the server does not tell. */
export type OnBytes = (loaded: number, total: number) => void;

export interface Bytes {
  bytes: Uint8Array;
  /** For messages; empty if the source has none. */
  name: string;
  /** Whether nobody else has the buffer. */
  isOwn: boolean;
}

export async function read(what: string, source: Source, onBytes?: OnBytes): Promise<Bytes> {
  if (ArrayBuffer.isView(source)) return { bytes: bytesOf(source), name: '', isOwn: false };
  const kind = className(source);
  if (kind.endsWith('ArrayBuffer')) return { bytes: new Uint8Array(source as ArrayBuffer), name: '', isOwn: false };
  const isBlob = kind === 'Blob' || kind === 'File';
  if (!isBlob && kind !== 'String' && kind !== 'URL') throw invalid(what, 'a URL, a Blob or bytes', source);

  const name = isBlob ? (source as File).name ?? '' : String(source).replace(/^data:.*/s, 'a data URL');
  try {
    const bytes = isBlob
      ? await readStream((source as Blob).stream(), (source as Blob).size, onBytes)
      : await readLocation(String(source), onBytes);
    return { bytes, name, isOwn: true };
  } catch (error) {
    if (error instanceof TenspeedError) throw error;
    const code = (error as { code?: unknown })?.code === 'ENOENT' ? 'NoSuchFile' : 'Fail';
    throw new TenspeedError(code, `${name || what}: cannot be read: ${messageOf(error)}`);
  }
}

async function readLocation(location: string, onBytes?: OnBytes): Promise<Uint8Array> {
  if (IS_NODE && !/^(https?|data|blob):/i.test(location)) {
    const { readFile } = await importAtRunTime('node:fs/promises');
    const bytes = bytesOf(await readFile(location.startsWith('file:') ? new URL(location) : location));
    onBytes?.(bytes.length, bytes.length);
    return bytes;
  }
  const response = await fetch(location);
  if (!response.ok || !response.body) {
    const message = `${location}: the server answered ${response.status} ${response.statusText}`.trimEnd();
    throw new TenspeedError(response.status === 404 ? 'NoSuchFile' : 'Fail', message);
  }
  // The length of a compressed response says nothing of what it becomes.
  const total = response.headers.has('Content-Encoding') ? 0 : Number(response.headers.get('Content-Length')) || 0;
  return readStream(response.body, total, onBytes);
}

async function readStream(stream: ReadableStream<Uint8Array>, total: number, onBytes?: OnBytes): Promise<Uint8Array> {
  const reader = stream.getReader();
  let bytes = new Uint8Array(total);
  let loaded = 0;
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    if (loaded + piece.value.length > bytes.length) {
      const larger = new Uint8Array(Math.max(2 * loaded, loaded + piece.value.length));
      larger.set(bytes);
      bytes = larger;
    }
    bytes.set(piece.value, loaded);
    loaded += piece.value.length;
    onBytes?.(loaded, loaded > total ? 0 : total);
  }
  return bytes.subarray(0, loaded);
}
