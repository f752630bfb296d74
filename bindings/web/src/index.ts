export { memoryUsage } from './backend.js';
export type { MemoryUsage } from './engine.js';
export { env } from './env.js';
export type { Env } from './env.js';
export { TenspeedError } from './error.js';
export type { ErrorCode } from './error.js';
export { InferenceSession } from './session.js';
export { Tensor } from './tensor.js';
export type { TypedTensor } from './tensor.js';

export * as default from './index.js';
