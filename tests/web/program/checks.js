// The package's behaviour, which must be the same in every place. test_interface.py makes the models, and allows the
// engine 256 MiB.

function equal(actual, expected) {
  const show = (value) => JSON.stringify(value, (_, part) =>
    (typeof part === 'bigint' ? `${part}n` : ArrayBuffer.isView(part) || part instanceof Map ? [...part] : part));
  if (show(actual) !== show(expected)) throw new Error(`expected ${show(expected)}, got ${show(actual)}`);
}

async function rejects(action, code, pattern) {
  const error = await (async () => action())().then(() => undefined, (thrown) => thrown);
  if (error?.code !== code || !pattern.test(error.message)) {
    throw new Error(`expected ${code} ${pattern}, got ${error?.code} ${error?.message}`);
  }
}

/** The allocator's rounding moves the total by a few bytes. Its smallest block has 16. */
function expectNoLeak(before, after, repeats) {
  equal(after.reserved, before.reserved);
  if (after.used - before.used > 2 * repeats) throw new Error(`${after.used - before.used} bytes in ${repeats} repeats`);
}

/** `y = x * [1, 2, 3]` and `sum`, for `x` of [n, 3]. */
async function expectScales(session, Tensor) {
  const { y, sum } = await session.run({ x: new Tensor('float32', [1, 2, 3, 4, 5, 6], [2, 3]) });
  equal([y.type, y.dims, y.data, sum.dims, sum.data], ['float32', [2, 3], [1, 4, 9, 4, 10, 18], [], [46]]);
}

export const CHECKS = {
  async describes_inputs_and_outputs({ InferenceSession }, { scale }) {
    const session = await InferenceSession.create(scale);
    equal([session.inputNames, session.outputNames], [['x'], ['y', 'sum']]);
    equal(session.inputMetadata, [{ isTensor: true, name: 'x', shape: ['n', 3], type: 'float32' }]);
    const fixed = await InferenceSession.create(scale, { freeDimensionOverrides: { n: 5 } });
    equal(fixed.outputMetadata[0].shape, [5, 3]);
  },

  async loads_from_every_source({ InferenceSession, Tensor }, { scale }) {
    const padded = new Uint8Array([9, ...scale, 9]);
    const dataUrl = `data:application/octet-stream;base64,${btoa(String.fromCharCode(...scale))}`;
    const sources = [[scale.slice().buffer], [padded.subarray(1, -1)], [padded.buffer, 1, scale.length],
      [new Blob([scale])], [dataUrl], ['scale.onnx'], [new URL('scale.onnx', import.meta.url)]];
    for (const source of sources) await expectScales(await InferenceSession.create(...source), Tensor);
    equal(padded.length, scale.length + 2);
  },

  async reports_progress({ InferenceSession }, { scale }) {
    const heard = [];
    await InferenceSession.create('scale.onnx', { onProgress: (progress) => heard.push(progress) });
    equal(heard.at(-2), { stage: 'model', loaded: scale.length, total: scale.length });
    equal(heard.at(-1).stage, 'optimize');
  },

  async takes_external_data({ InferenceSession, Tensor }, { external }) {
    await rejects(() => InferenceSession.create(external), 'InvalidArgument', /'w\.bin'.*externalData/);
    const withData = (data) => InferenceSession.create(external, { externalData: [{ path: './w.bin', data }] });
    await rejects(() => withData(new Uint8Array(5)), 'InvalidGraph', /too short/);
    await expectScales(await withData(new Float32Array([1, 2, 3])), Tensor);
  },

  async fetches_what_is_asked_for({ InferenceSession, Tensor }, { scale }) {
    const session = await InferenceSession.create(scale);
    const feeds = { x: new Tensor(new Float32Array([1, 1, 1]), [1, 3]) };
    equal(Object.keys(await session.run(feeds, ['sum'])), ['sum']);
    equal(Object.keys(await session.run(feeds, { tag: 'options' })), ['y', 'sum']);
    const y = new Tensor(new Float32Array(3), [1, 3]);
    equal([(await session.run(feeds, { y, sum: null })).y === y, y.data], [true, [1, 2, 3]]);
    await rejects(() => session.run(feeds, { y: y.reshape([3]) }), 'InvalidArgument', /float32 \[1,3\], got float32 \[3\]/);
    await rejects(() => session.run(feeds, ['z']), 'InvalidArgument', /'z'/);
    await rejects(() => session.run(feeds, []), 'InvalidArgument', /must name an output/);
    await rejects(() => session.run(feeds, { terminate: true }), 'Fail', /terminated/);
  },

  async keeps_overlapping_runs_apart({ InferenceSession, Tensor }, { scale }) {
    const session = await InferenceSession.create(scale);
    const x = new Tensor(new Float32Array(3), [1, 3]);
    const runs = [1, 2, 3].map((value) => x.data.fill(value) && session.run({ x }));
    const released = session.release();
    equal((await Promise.all(runs)).map(({ sum }) => sum.data[0]), [6, 12, 18]);
    await released;
    await session.release();
    await rejects(() => session.run({ x }), 'InvalidArgument', /released/);
  },

  async gives_strings_and_maps({ InferenceSession, Tensor }, { text }) {
    const session = await InferenceSession.create(text);
    const { upper, map } = await session.run({ s: new Tensor(['éßa\0', '"😀"']), p: new Tensor('float32', [0.25, 0.75], [1, 2]) });
    equal([upper.data, map], [['ÉßA\0', '"😀"'], [[[3n, 0.25], [7n, 0.75]]]]);
  },

  async checks_tensors({ Tensor }) {
    equal(new Tensor('int64', [1, 2n]).data, [1n, 2n]);
    equal([new Tensor([true, false]).type, new Tensor(new Uint8ClampedArray(2)).type], ['bool', 'uint8']);
    await rejects(() => new Tensor('float32', [1, 2], [3]), 'InvalidArgument', /float32 \[3\] must be 3, got 2/);
    await rejects(() => new Tensor('float32', new Float64Array(1)), 'InvalidArgument', /Float32Array, got Float64Array/);
    await rejects(() => new Tensor('float32', [[1, 2]]), 'InvalidArgument', /element 0 .* a number, got Array/);
    await rejects(() => new Tensor('float', [1]), 'InvalidArgument', /got 'float'/);
    await rejects(() => new Tensor('float32', [], [-1]), 'InvalidArgument', /dims\[0\]/);
    await rejects(() => new Tensor([1, 2]), 'InvalidArgument', /without a type/);
  },

  async survives_bad_models({ InferenceSession, Tensor }, { scale, unknown }) {
    await rejects(() => InferenceSession.create(scale.subarray(0, 40)), 'InvalidProtobuf', /^model bytes: /);
    await rejects(() => InferenceSession.create('index.html'), 'InvalidProtobuf', /^index\.html: /);
    await rejects(() => InferenceSession.create('absent.onnx'), 'NoSuchFile', /^absent\.onnx: /);
    await rejects(() => InferenceSession.create(unknown), 'NotImplemented', /Frobnicate/);
    await rejects(() => InferenceSession.create(null), 'InvalidArgument', /got null/);
    await expectScales(await InferenceSession.create(scale), Tensor);
  },

  async survives_bad_feeds({ InferenceSession, Tensor }, { scale }) {
    const session = await InferenceSession.create(scale);
    const x = new Tensor('float32', [1, 2, 3], [1, 3]);
    await rejects(() => session.run({}), 'InvalidArgument', /'x'/);
    await rejects(() => session.run({ x, other: x }), 'InvalidArgument', /'other'/);
    await rejects(() => session.run({ x: x.reshape([3]) }), 'InvalidArgument', /float32 \[n,3\], got float32 \[3\]/);
    await rejects(() => session.run({ x: new Tensor('int32', [1, 2, 3], [1, 3]) }), 'InvalidArgument', /got int32/);
    await rejects(() => session.run({ x: x.data }), 'InvalidArgument', /input 'x' must be a Tensor, got Float32Array/);
    await rejects(() => session.run({ x: { type: 'float32', data: x.data, dims: [9, 3] } }), 'InvalidArgument', /27, got 3/);
    await rejects(() => session.run([x]), 'InvalidArgument', /the feeds/);
    x.dispose();
    await rejects(() => session.run({ x }), 'InvalidArgument', /input 'x': .*disposed/);
    await expectScales(session, Tensor);
  },

  async says_what_it_made_of_options({ InferenceSession, Tensor }, { scale }) {
    const create = (options) => InferenceSession.create(scale, options);
    const { report } = await create({ executionProviders: ['webgpu', { name: 'wasm' }], intraOpNumThreads: 1 });
    equal([report.providers.map(({ available }) => available), report.threads], [[false, true], 1]);
    await rejects(() => create({ executionProviders: ['webgpu'] }), 'EPFail', /webgpu/);
    await rejects(() => create({ graphOptimizationLevel: 'most' }), 'InvalidArgument', /got 'most'/);
    await rejects(() => create({ extra: { tenspeed: { isa: 'none' } } }), 'InvalidArgument', /tenspeed\.isa/);
    const cached = await create({ extra: { tenspeed: { cache_dir: '/cache' } } });
    equal(cached.report.cache.status, 'failed');
    await expectScales(cached, Tensor);
  },

  async survives_running_out_of_memory({ InferenceSession, Tensor, memoryUsage }, { fill, scale }) {
    const session = await InferenceSession.create(fill);
    const sumOf = async (count) => (await session.run({ shape: new Tensor('int64', [count]) })).last.data[0];
    equal(await sumOf(1000), 1000);
    const before = await memoryUsage();
    // From a size that only the allocator refuses to those that wrap around in 32 bits.
    for (const count of [2 ** 25 - 2 ** 14, 2 ** 27, 2 ** 29, 2 ** 30, 2 ** 30 + 4, 2 ** 32 + 4, 2 ** 40]) {
      await rejects(() => sumOf(count), 'RuntimeException', /out of memory/);
    }
    const huge = new Tensor(new Float32Array(3 * 22e6), [22e6, 3]);
    const scales = await InferenceSession.create(scale);
    await rejects(() => scales.run({ x: huge }), 'RuntimeException', /out of memory/);
    await expectScales(scales, Tensor);
    await scales.release();
    equal((await memoryUsage()).used - before.used < 2 ** 20, true);
    equal(await sumOf(2 ** 23), 2 ** 23);
    await session.release();
  },

  async leaks_nothing_in_a_thousand_runs({ InferenceSession, Tensor, memoryUsage }, { network }) {
    const session = await InferenceSession.create(network);
    const runMany = async (count) => {
      for (let i = 0; i < count; ++i) {
        const side = 8 + (i % 4) * 8;
        const x = new Tensor(new Float32Array(16 * side * side), [1, 16, side, side]);
        await session.run({ x });
        await rejects(() => session.run({ x: x.reshape([x.size]) }), 'InvalidArgument', /'x'/);
      }
      return memoryUsage();
    };
    expectNoLeak(await runMany(20), await runMany(1000), 1000);
  },

  async leaks_nothing_with_sessions({ InferenceSession, Tensor, memoryUsage }, { network, unknown }) {
    const loadMany = async (count) => {
      for (let i = 0; i < count; ++i) {
        const session = await InferenceSession.create(network);
        await session.run({ x: new Tensor(new Float32Array(16 * 64), [1, 16, 8, 8]) });
        await session.release();
        await rejects(() => InferenceSession.create(unknown), 'NotImplemented', /Frobnicate/);
      }
      return memoryUsage();
    };
    expectNoLeak(await loadMany(3), await loadMany(100), 100);
  },
};
