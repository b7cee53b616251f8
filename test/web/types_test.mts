// Must compile against the package's types. It is never run.

import ort, {env, InferenceSession, Tensor} from 'frit-web';

env.wasm.numThreads = 2;
ort.env.wasm.wasmPaths = {wasm: new URL('frit.wasm', import.meta.url)};

const options: InferenceSession.SessionOptions = {
  externalData: [{path: 'w', data: new Uint8Array(1)}],
  logSeverityLevel: 3,
};
const session: InferenceSession = await InferenceSession.create('model.onnx', options);
const ids: BigInt64Array = new Tensor('int64', [1, 2], [1, 2]).data;
const texts: string[] = new Tensor(['a']).data;
const feeds: InferenceSession.FeedsType = {
  ids: new Tensor(ids),
  texts: new Tensor(texts),
  half: new Tensor('float16', new Uint16Array(1)),
};
const output: Tensor = (await session.run(feeds, [session.outputNames[0]])).y;
await session.run(feeds, {y: output, z: null});
await session.release();

// @ts-expect-error: the array is of another type.
new Tensor('float32', new Int32Array(1));
// @ts-expect-error: feeds are tensors.
await session.run({x: [1, 2]});
