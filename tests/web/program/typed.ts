// A program as it is written for onnxruntime-web. It must compile, and each marked line must not.

import * as ort from 'tenspeed';
import whole, { InferenceSession, Tensor, TenspeedError } from 'tenspeed';

export async function classify(bytes: ArrayBuffer): Promise<number> {
  ort.env.wasm.numThreads = 2;
  whole.env.wasm.proxy = true;
  const options: InferenceSession.SessionOptions = { executionProviders: ['wasm'], graphOptimizationLevel: 'all' };
  const session: ort.InferenceSession = await InferenceSession.create(bytes, options);
  const ids: ort.TypedTensor<'int64'> = new ort.Tensor('int64', [1n, 2n], [1, 2]);
  const first: bigint = ids.data[0];
  const feeds: Record<string, Tensor> = { ids, [session.inputNames[1]]: new Tensor(new Float32Array(4), [2, 2]) };
  try {
    const outputs: InferenceSession.OnnxValueMapType = await session.run(feeds, session.outputNames);
    // @ts-expect-error
    new Tensor('float32', ['text']);
    // @ts-expect-error
    await session.run({ ids: [1, 2] });
    // @ts-expect-error
    await InferenceSession.create('model.onnx', { graphOptimizationLevel: 'most' });
    return (outputs.scores.data as Float32Array)[Number(first)];
  } catch (error) {
    if (error instanceof TenspeedError && error.code === 'InvalidArgument') return -1;
    throw error;
  } finally {
    await session.release();
  }
}
