/** In the order of `ErrorCode` in tenspeed/error.h. */
export const ERROR_CODES = [
  'Fail',
  'InvalidArgument',
  'NoSuchFile',
  'InvalidProtobuf',
  'InvalidGraph',
  'NotImplemented',
  'RuntimeException',
  'EPFail',
] as const;

export type ErrorCode = typeof ERROR_CODES[number];

export class TenspeedError extends Error {
  override readonly name = 'TenspeedError';

  constructor(readonly code: ErrorCode, message: string) {
    super(message);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Says what `what` must be, and what it is. */
export function invalid(what: string, expected: string, got: unknown): TenspeedError {
  return new TenspeedError('InvalidArgument', `${what} must be ${expected}, got ${describe(got)}`);
}

export function requireInteger(what: string, value: unknown, least: number, most: number): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= least && value <= most) return value;
  throw invalid(what, `an integer from ${least} to ${most}`, value);
}

/** The index of the value among the choices. */
export function requireOneOf<T>(what: string, value: T, choices: readonly T[]): number {
  if (!choices.includes(value)) throw invalid(what, `one of ${choices.join(', ')}`, value);
  return choices.indexOf(value);
}

function describe(value: unknown): string {
  if (typeof value === 'string') return `'${value}'`;
  return typeof value === 'object' && value !== null ? value.constructor?.name ?? 'Object' : String(value);
}
