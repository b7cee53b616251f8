// Serves an Engine's calls, off the page's thread.

import {Library} from './library.js';
import {parentPort, read} from './host.js';
import {Model} from './model.js';

const port = parentPort();
const models = new Map();
let nextHandle = 0;
let started;

// Each returns its result, and the arrays in it that the page may take over.
const methods = {
  async start(settings) {
    started = Library.load(settings);
    await started;
    return {};
  },

  async load({source, externalData, ...options}) {
    const [library, bytes, ...files] = await Promise.all([
      started,
      read(source),
      ...[...externalData.values()].map(read),
    ]);
    const model = new Model(
      library,
      bytes,
      [...externalData.keys()].map((path, i) => [path, files[i]]),
      options,
    );
    const handle = nextHandle++;
    models.set(handle, model);
    return {result: {handle, inputs: model.inputs, outputs: model.outputs}};
  },

  run({handle, feeds, fetches}) {
    const outputs = models.get(handle).run(feeds, fetches);
    return {result: outputs, bytes: outputs.map(output => output.data).filter(ArrayBuffer.isView)};
  },

  release(handle) {
    models.get(handle).free();
    models.delete(handle);
    return {};
  },
};

port.addEventListener('message', async ({data: {id, method, argument}}) => {
  try {
    const {result, bytes = []} = await methods[method](argument);
    port.postMessage(
      {id, result},
      bytes.map(array => array.buffer),
    );
  } catch ({message, code, isFatal}) {
    port.postMessage({id, error: {message, code, isFatal}});
  }
});
