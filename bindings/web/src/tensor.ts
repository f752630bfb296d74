import { ARRAY_TYPES, className, isNumeric, isPacked } from './elements.js';
import type { DataTypeMap as Arrays, ElementType, NumericData, NumericType } from './elements.js';
import { invalid, requireInteger, TenspeedError } from './error.js';

export interface TypedTensor<T extends Tensor.Type> {
  readonly type: T;
  readonly dims: readonly number[];
  /** The number of elements. */
  readonly size: number;
  readonly data: Tensor.DataTypeMap[T];
  readonly location: 'cpu' | 'none';
  getData(): Promise<Tensor.DataTypeMap[T]>;
  /** The result shares this tensor's data. */
  reshape(dims: readonly number[]): TypedTensor<T>;
  /** Lets go of the data. It is never needed, since a tensor holds none of the engine's memory. */
  dispose(): void;
}

export type Tensor = TypedTensor<Tensor.Type>;

export declare namespace Tensor {
  type DataTypeMap = Arrays;
  type Type = ElementType;
  type DataType = Arrays[ElementType];
}

type Dims = readonly number[];
type Elements<T> = T extends 'string' ? readonly string[]
  : T extends 'int64' | 'uint64' ? readonly (bigint | number)[]
  : T extends 'bool' ? readonly (boolean | number)[]
  : T extends 'uint8' ? readonly number[] | Uint8ClampedArray
  : readonly number[];

/** A typed array is not copied. Without `dims`, the tensor has one axis. */
export interface TensorConstructor {
  new <T extends Tensor.Type>(type: T, data: Arrays[T] | Elements<T>, dims?: Dims): TypedTensor<T>;
  new (data: Float32Array, dims?: Dims): TypedTensor<'float32'>;
  new (data: readonly string[], dims?: Dims): TypedTensor<'string'>;
  new (data: readonly boolean[], dims?: Dims): TypedTensor<'bool'>;
  new (data: Tensor.DataType | Uint8ClampedArray, dims?: Dims): Tensor;
}

function typeOf(data: unknown): string {
  if (Array.isArray(data) && typeof data[0] === 'string') return 'string';
  if (Array.isArray(data) && typeof data[0] === 'boolean') return 'bool';
  const name = className(data).replace('Clamped', '');
  const found = Object.entries(ARRAY_TYPES).find(([, array]) => array.name === name);
  if (!found) throw invalid("without a type, a tensor's data", 'a typed array, strings or booleans', data);
  return found[0];
}

function requireElements(type: string, data: readonly unknown[], kinds: string[]): void {
  const wrong = data.findIndex((element) => !kinds.includes(typeof element));
  if (wrong >= 0) throw invalid(`element ${wrong} of a ${type} tensor`, `a ${kinds.join(' or ')}`, data[wrong]);
}

function numericData(type: NumericType, data: unknown): NumericData {
  const Elements = ARRAY_TYPES[type];
  const name = className(data);
  if (name === Elements.name || (type === 'float16' && name === 'Uint16Array')) return data as NumericData;
  if (type === 'uint8' && name === 'Uint8ClampedArray') {
    const { buffer, byteOffset, length } = data as Uint8ClampedArray;
    return new Uint8Array(buffer, byteOffset, length);
  }
  const holdsBits = isPacked(type) || (type.endsWith('float16') && Elements.name === 'Uint16Array');
  if (!Array.isArray(data) || holdsBits) throw invalid(`the data of a ${type} tensor`, `a ${Elements.name}`, data);
  const isWide = Elements.name.startsWith('Big');
  requireElements(type, data, isWide ? ['bigint', 'number'] : type === 'bool' ? ['boolean', 'number'] : ['number']);
  return new Elements(isWide ? data.map(BigInt) : data);
}

function checkedData(type: string, data: unknown): Tensor.DataType {
  if (isNumeric(type)) return numericData(type, data);
  if (type !== 'string') throw invalid("a tensor's type", `one of ${Object.keys(ARRAY_TYPES).join(', ')}, string`, type);
  if (!Array.isArray(data)) throw invalid('the data of a string tensor', 'an array', data);
  requireElements(type, data, ['string']);
  return data;
}

export const Tensor = class Tensor {
  readonly type: ElementType;
  readonly dims: Dims;
  readonly size: number;
  private elements?: Arrays[ElementType];

  constructor(...given: unknown[]) {
    const [type, data, dims] = typeof given[0] === 'string' ? given : [typeOf(given[0]), ...given];
    this.elements = checkedData(type as string, data);
    this.type = type as ElementType;
    if (dims !== undefined && !Array.isArray(dims)) throw invalid("a tensor's dims", 'an array', dims);
    const { length } = this.elements;
    const perItem = isPacked(this.type) ? 2 : 1;
    const sizes = (dims as unknown[] | undefined) ?? [length * perItem];
    this.dims = Array.from(sizes, (size, axis) => requireInteger(`dims[${axis}]`, size, 0, Number.MAX_SAFE_INTEGER));
    this.size = this.dims.reduce((product, size) => product * size, 1);
    const needed = Math.ceil(this.size / perItem);
    if (needed !== length) throw invalid(`the length of the data for ${type} [${this.dims}]`, `${needed}`, length);
  }

  get data() {
    if (!this.elements) throw new TenspeedError('InvalidArgument', 'the tensor has been disposed of');
    return this.elements;
  }

  get location() {
    return this.elements ? 'cpu' : 'none';
  }

  async getData() {
    return this.data;
  }

  reshape(dims: Dims) {
    return new Tensor(this.type, this.data, dims);
  }

  dispose() {
    this.elements = undefined;
  }
} as TensorConstructor;
