// How the elements of each type lie in JavaScript's arrays.

export interface DataTypeMap {
  float32: Float32Array;
  float64: Float64Array;
  /** A Float16Array where JavaScript has one, and else the bits. */
  float16: Uint16Array;
  /** The bits. */
  bfloat16: Uint16Array;
  /** Two to a byte, the first in the low bits. */
  int4: Int8Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint4: Uint8Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
  string: string[];
}

export type ElementType = keyof DataTypeMap;
export type NumericType = Exclude<ElementType, 'string'>;
export type NumericData = DataTypeMap[NumericType];

interface ArrayType {
  new (source: ArrayBufferLike | readonly unknown[]): NumericData;
  readonly name: string;
}

/** An array's own type comes before the others that it can hold. */
export const ARRAY_TYPES = {
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: (globalThis as { Float16Array?: unknown }).Float16Array ?? Uint16Array,
  bfloat16: Uint16Array,
  bool: Uint8Array,
  int4: Int8Array,
  uint4: Uint8Array,
} as Record<NumericType, unknown> as Record<NumericType, ArrayType>;

export function isNumeric(type: string): type is NumericType {
  return Object.hasOwn(ARRAY_TYPES, type);
}

export function isPacked(type: string): boolean {
  return type === 'int4' || type === 'uint4';
}

/** Unlike `instanceof`, it also knows the arrays of another frame or of a test runner's sandbox. */
export function className(value: unknown): string {
  return Object.prototype.toString.call(value).slice('[object '.length, -1);
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** As the engine has them, with a byte for each element of four bits. */
export function toEngineBytes(type: string, data: NumericData, size: number): Uint8Array {
  const bytes = bytesOf(data);
  if (!isPacked(type)) return bytes;
  const signBit = type === 'int4' ? 8 : 0;
  return new Uint8Array(size).map((_, i) => (((bytes[i >> 1] >> (i % 2) * 4) & 15) ^ signBit) - signBit);
}

/** The result shares no memory with `bytes`. */
export function fromEngineBytes(type: NumericType, bytes: Uint8Array): NumericData {
  const pair = (_: number, i: number) => (bytes[2 * i] & 15) | (bytes[2 * i + 1] ?? 0) << 4;
  const own = isPacked(type) ? new Uint8Array(Math.ceil(bytes.length / 2)).map(pair) : bytes.slice();
  return new ARRAY_TYPES[type](own.buffer);
}
