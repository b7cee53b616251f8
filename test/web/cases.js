// The package's tests, the same in Node and in a page. Each takes the package's exports and:
//   locate(name)  where make_models.py put a file
//   read(name)    its bytes

const show = value =>
  JSON.stringify(value, (_, part) =>
    ArrayBuffer.isView(part) ? [...part] : typeof part === 'bigint' ? `${part}n` : part,
  );

function equal(actual, expected) {
  if (show(actual) !== show(expected)) throw new Error(`got ${show(actual)}, expected ${show(expected)}`);
}

async function fails(action, pattern, code = undefined) {
  const error = await (async () => action())().then(
    () => undefined,
    error => error,
  );
  if (!(error instanceof Error && pattern.test(`${error.name}: ${error.message}`))) {
    throw new Error(`got ${error}, expected an error like ${pattern}`);
  }
  if (code) equal(error.code, code);
}

async function expectArithmetic({Tensor}, session) {
  const {sum, product} = await session.run({a: new Tensor('float32', [1, 2]), b: new Tensor('float32', [3, 5])});
  equal([sum.type, sum.dims, sum.data, product.data], ['float32', [2], [4, 7], [3, 10]]);
}

const open = (t, name, options) => t.InferenceSession.create(t.locate(`${name}.onnx`), options);

// Small whole numbers, so that every product is exact.
const matrix = ({Tensor}, rows, columns) =>
  new Tensor(
    Float32Array.from({length: rows * columns}, (_, i) => ((i * i) % 7) - 3),
    [rows, columns],
  );

export const cases = {
  async 'loads from a URL, a buffer, a part of one and a Blob'(t) {
    const bytes = await t.read('arithmetic.onnx');
    const padded = new Uint8Array(bytes.length + 10).fill(255);
    padded.set(bytes, 3);
    const ways = [
      [t.locate('arithmetic.onnx')],
      [bytes],
      [bytes.buffer],
      [padded.subarray(3, -7)],
      [padded.buffer, 3, bytes.length],
      [new Blob([bytes])],
      [bytes, {executionProviders: ['webgpu', {name: 'wasm'}], graphOptimizationLevel: 'disabled'}],
    ];
    for (const way of ways) await expectArithmetic(t, await t.InferenceSession.create(...way));
  },

  async 'describes inputs and outputs'(t) {
    const session = await open(t, 'strings');
    equal([session.inputNames, session.outputNames], [['x'], ['twice', 'matches']]);
    equal(session.inputMetadata, [{name: 'x', isTensor: true, type: 'string', shape: ['n', 2]}]);
    equal((await open(t, 'strings', {freeDimensionOverrides: {n: 3}})).inputMetadata[0].shape, [3, 2]);
    equal((await open(t, 'sequence')).outputMetadata[0], {name: 'items', isTensor: false});
  },

  async 'takes an input that has a default, but does not list it'(t) {
    const session = await open(t, 'arithmetic'),
      one = new t.Tensor('float32', [1]);
    equal(session.inputNames, ['a', 'b']);
    equal((await session.run({a: one, b: one, offset: new t.Tensor('float32', [5], [])})).sum.data, [7]);
  },

  async 'gives the fetches alone'(t) {
    const session = await open(t, 'arithmetic');
    const feeds = {a: new t.Tensor('float32', [2]), b: new t.Tensor('float32', [3])};
    equal(Object.keys(await session.run(feeds, ['product'])), ['product']);
    equal(Object.keys(await session.run(feeds, {sum: null}, {tag: 'x'})), ['sum']);
    equal(Object.keys(await session.run(feeds, {logSeverityLevel: 2})), ['sum', 'product']);
    const target = new t.Tensor('float32', [0]);
    equal([(await session.run(feeds, {product: target})).product === target, target.data], [true, [6]]);
    await fails(() => session.run(feeds, {sum: new t.Tensor('int32', [0])}), /'sum' is float32\[1\].* is int32\[1\]/);
    await fails(() => session.run(feeds, ['total']), /RangeError.*no output 'total'/);
    await fails(() => session.run(feeds, []), /TypeError.*fetches/);
  },

  async 'carries every type of number'(t) {
    const rows = [
      ['float', 'float32', Float32Array.of(-1.5, 2, 3), [-1.5, 2, 3]],
      ['double', 'float64', Float64Array.of(-1.5, 2 ** 100), [-1.5, 2 ** 100]],
      ['float16', 'float16', Uint16Array.of(0x3c00, 0xc100, 0x7bff, 1), [1, -2.5, 65504, 2 ** -24]],
      ['int8', 'int8', Int8Array.of(-128, 127), [-128, 127]],
      ['int16', 'int16', Int16Array.of(-32768, 5), [-32768, 5]],
      ['int32', 'int32', Int32Array.of(-(2 ** 31), 5), [-(2 ** 31), 5]],
      ['int64', 'int64', BigInt64Array.of(-(2n ** 62n), 5n), [-(2 ** 62), 5]],
      ['uint8', 'uint8', Uint8Array.of(255, 0), [255, 0]],
      ['uint16', 'uint16', Uint16Array.of(65535, 0), [65535, 0]],
      ['uint32', 'uint32', Uint32Array.of(2 ** 31, 0), [2 ** 31, 0]],
      ['uint64', 'uint64', BigUint64Array.of(2n ** 63n, 5n), [2 ** 63, 5]],
      ['int4', 'int4', Int8Array.of(0x78, 0x0f), [-8, 7, -1]],
      ['uint4', 'uint4', Uint8Array.of(0x78, 0x0f), [8, 7, 15]],
      ['bool', 'bool', Uint8Array.of(1, 0), [1, 0]],
    ];
    for (const [model, type, data, values] of rows) {
      const x = new t.Tensor(type, data, [values.length]);
      const {real, same, back} = await (await open(t, `cast_${model}`)).run({x});
      equal([real.data, same.type, same.data, back.data], [values, type, x.data, x.data]);
      equal(same.data.constructor.name, x.data.constructor.name);
    }
    const {real} = await (await open(t, 'cast_bool')).run({x: new t.Tensor('bool', Uint8Array.of(255, 2))});
    equal(real.data, [1, 1]);
  },

  async 'carries strings, and empty tensors'(t) {
    const session = await open(t, 'strings'),
      texts = ['naïve', '', '\ufeff😀\0x', '日本'];
    const {twice, matches} = await session.run({x: new t.Tensor(texts, [2, 2])});
    equal([twice.dims, twice.data, matches.data], [[2, 2], texts.map(text => text + text), [1, 0, 0, 1]]);
    const empty = await session.run({x: new t.Tensor('string', [], [0, 2])});
    equal([empty.twice.dims, empty.matches.data], [[0, 2], []]);
    await fails(() => session.run({x: new t.Tensor('string', ['a', 1], [1, 2])}), /element 1 .* not a string/);
  },

  async 'checks a tensor as it is made'({Tensor}) {
    equal([new Tensor([true]).type, new Tensor(new Uint8ClampedArray(2)).type], ['bool', 'uint8']);
    equal(
      [new Tensor('int64', [1, 2]).data, new Tensor(new Int32Array(6)).reshape([2, 3]).dims],
      [
        [1n, 2n],
        [2, 3],
      ],
    );
    await fails(() => new Tensor('float32', [1, 2, 3], [2, 2]), /length 4, not 3/);
    await fails(() => new Tensor('float32', new Float64Array(1)), /TypeError.*Float32Array/);
    await fails(() => new Tensor('float32', [], [-1, 0]), /RangeError/);
    await fails(() => new Tensor('float32', [1], [0.5, 2]), /TypeError.*integer/);
    await fails(() => new Tensor('real', [1]), /TypeError.*'real'/);
    await fails(() => new Tensor([1, 2]), /TypeError.*name it/);
    if (globalThis.Float16Array) equal(new Tensor('float16', [1.5]).data, [1.5]);
    else await fails(() => new Tensor('float16', [1.5]), /TypeError.*Uint16Array/);
    const tensor = new Tensor('float32', [1]);
    tensor.dispose();
    await fails(() => tensor.getData(), /disposed/);
  },

  async 'reads external data'(t) {
    const x = new t.Tensor(new Float32Array(64).fill(2), [1, 64]),
      bytes = await t.read('weights.bin');
    for (const data of [t.locate('weights.bin'), bytes, new Blob([bytes])]) {
      const session = await open(t, 'external', {externalData: [{path: './weights.bin', data}]});
      equal(
        (await session.run({x})).y.data,
        Array.from({length: 64}, (_, i) => 2 * i),
      );
    }
    await fails(() => open(t, 'external'), /weights\.bin.*list it in externalData/);
    await fails(() => open(t, 'external', {externalData: [{path: 'weights.bin', data: bytes.slice(1)}]}), /cut short/);
  },

  async 'refuses a bad model'(t) {
    const session = await open(t, 'arithmetic'),
      bytes = await t.read('arithmetic.onnx');
    await fails(() => t.InferenceSession.create(bytes.slice(0, 50)), /ONNX/, 'INVALID');
    await fails(() => t.InferenceSession.create(new Uint8Array(0)), /./, 'INVALID');
    await fails(() => open(t, 'unknown'), /Levitate/, 'UNSUPPORTED');
    await fails(() => open(t, 'missing'), /missing\.onnx/);
    await fails(() => t.InferenceSession.create(42), /TypeError.*the model must be/);
    await fails(() => open(t, 'arithmetic', {executionProviders: ['webgpu']}), /add 'wasm'/);
    await expectArithmetic(t, session);
  },

  async 'refuses bad inputs, and works afterwards'(t) {
    const session = await open(t, 'arithmetic'),
      a = new t.Tensor('float32', [1, 2]);
    await fails(() => session.run({a}), /'b'/, 'INVALID');
    await fails(() => session.run({a, b: a, c: a}), /'c'/, 'INVALID');
    await fails(() => session.run({a, b: new t.Tensor('int32', [1, 2])}), /int32/, 'INVALID');
    await fails(() => session.run({a, b: new t.Tensor('float32', [1, 2, 3])}), /3/, 'INVALID');
    await fails(() => session.run({a, b: [1, 2]}), /TypeError.*'b' must be a Tensor/);
    await fails(() => session.run({a, b: {type: 'float32', dims: [2], data: new Float32Array(9)}}), /length 2, not 9/);
    await fails(() => session.run([a, a]), /TypeError.*feeds/);
    await expectArithmetic(t, session);
  },

  async 'does not wrap an index round at 32 bits'(t) {
    const session = await open(t, 'lookup'),
      table = new t.Tensor('float32', [5, 6]);
    await fails(() => session.run({table, at: new t.Tensor('int64', [2 ** 32 + 1])}), /4294967297/, 'INVALID');
    equal((await session.run({table, at: new t.Tensor('int64', [-1])})).y.data, [6]);
  },

  async 'refuses what does not fit in memory, and works afterwards'(t) {
    const fill = await open(t, 'fill'),
      run = (...shape) => fill.run({shape: new t.Tensor('int64', shape)});
    // The bytes of the first and the elements of the second are 4 in 32 bits.
    for (const shape of [
      [2 ** 30 + 1, 1],
      [2 ** 32 + 4, 1],
      [2 ** 20, 2 ** 20],
      [2 ** 29, 1],
    ]) {
      await fails(() => run(...shape), /cannot allocate/, 'OUT_OF_MEMORY');
    }
    equal((await run(1, 2)).y.data, [1, 1]);
    // Each square fits, and the size of all wraps round to nearly nothing.
    const squares = await open(t, 'squares'),
      column = n => ({x: new t.Tensor(new Float32Array(n), [n, 1])});
    await fails(() => squares.run(column(2 ** 14)), /cannot allocate/, 'OUT_OF_MEMORY');
    equal((await squares.run(column(1))).y.data, [0]);
  },

  async 'refuses an output that a Tensor cannot hold'(t) {
    const session = await open(t, 'sequence'),
      x = new t.Tensor('float32', [1]);
    await fails(() => session.run({x}), /'items' is not a tensor/, 'UNSUPPORTED');
    await fails(() => session.run({x}, ['brain']), /'brain' is of type bfloat16/, 'UNSUPPORTED');
    equal((await session.run({x}, ['y'])).y.data, [-1]);
  },

  async 'copies the feeds at once, and finishes runs before a release'(t) {
    const session = await open(t, 'arithmetic'),
      a = new t.Tensor(new Float32Array(8).subarray(3, 4));
    const runs = [1, 2, 3].map(value => ((a.data[0] = value), session.run({a, b: a})));
    await session.release();
    equal(
      (await Promise.all(runs)).map(outputs => outputs.product.data),
      [[1], [4], [9]],
    );
    await fails(() => session.run({a, b: a}), /released/);
    await session.release();
  },

  async 'multiplies large matrices while the caller goes on'(t) {
    const session = await open(t, 'product'),
      n = 700,
      a = matrix(t, n, n);
    const run = session.run({a, b: a});
    // Had the work been done on this thread, the promise would be settled before any timer.
    equal(await Promise.race([run, new Promise(resolve => setTimeout(resolve, 0, 'timer'))]), 'timer');
    const {y} = await run;
    for (let at = 0; at < n * n; at += 997) {
      let sum = 0;
      for (let k = 0; k < n; ++k) sum += a.data[at - (at % n) + k] * a.data[k * n + (at % n)];
      equal(y.data[at], sum);
    }
    await session.release();
  },
};

// These fill the 4 GB, so one host runs them.
export const heavyCases = {
  async 'reaches the end of memory, and gets it back from released sessions'(t) {
    const externalData = [
      {path: 'weights.bin', data: await t.read('weights.bin')},
      {path: 'ballast', data: new Uint8Array(5e8)},
    ];
    const sessions = [];
    await fails(
      async () => {
        while (sessions.length < 10) sessions.push(await open(t, 'external', {externalData}));
      },
      /cannot allocate/,
      'OUT_OF_MEMORY',
    );
    equal(sessions.length, 8);
    // Its tensors lie past 2 GB, where addresses look negative.
    const a = matrix(t, 3e6, 1),
      {y} = await (await open(t, 'product')).run({a, b: new t.Tensor('float32', [1], [1, 1])});
    equal(
      y.data.every((value, i) => value === a.data[i]),
      true,
    );
    await sessions.pop().release();
    const last = await open(t, 'external', {externalData});
    equal((await last.run({x: new t.Tensor(new Float32Array(64).fill(1), [1, 64])})).y.data[63], 63);
  },
};
