import {ELEMENT_TYPES} from './element_types.js';
import {Engine} from './engine.js';
import {copyBytes, isBuffer, sourceOf} from './host.js';
import {Tensor} from './tensor.js';

const isRecord = value => typeof value === 'object' && value !== null && !Array.isArray(value);

// create(model, options) or create(buffer, byteOffset, byteLength, options).
function splitArguments(model, [first, byteLength, options]) {
  if (isBuffer(model) && typeof first === 'number') return [new Uint8Array(model, first, byteLength), options];
  return [model, first];
}

function readOptions(options = {}) {
  if (!isRecord(options)) throw new TypeError('the options must be an object');
  const providers = (options.executionProviders ?? []).map(provider => provider.name ?? provider);
  if (providers.length > 0 && !providers.includes('wasm') && !providers.includes('cpu')) {
    throw new Error(`executionProviders lists only ${providers.join(', ')}; add 'wasm', the one that Frit has`);
  }
  const dimensions = Object.entries(options.freeDimensionOverrides ?? {});
  for (const [name, extent] of dimensions) {
    if (!Number.isSafeInteger(extent)) throw new TypeError(`the dimension '${name}' is ${extent}; expected an integer`);
  }
  const externalData = new Map();
  for (const file of options.externalData ?? []) {
    const {path, data} = typeof file === 'string' ? {path: file, data: file} : file;
    if (typeof path !== 'string') throw new TypeError('each entry of externalData must be a URL, or {path, data}');
    externalData.set(path, sourceOf(data, `the external data '${path}'`));
  }
  return {dimensions, externalData, fuses: options.graphOptimizationLevel !== 'disabled'};
}

// A copy for the worker, so that the caller may change the tensor at once. It may be another library's Tensor.
function pack(name, tensor) {
  const {type, dims, data} = tensor ?? {};
  if (!ELEMENT_TYPES.has(type)) throw new TypeError(`the input '${name}' must be a Tensor`);
  const checked = new Tensor(type, data, dims).data;
  if (type !== 'string') return {type, dims, data: copyBytes(checked)};
  const stray = checked.findIndex(text => typeof text !== 'string');
  if (stray >= 0) throw new TypeError(`element ${stray} of the input '${name}' is not a string`);
  return {type, dims, data};
}

function unpack({type, dims, data}) {
  return new Tensor(type, type === 'string' ? data : new (ELEMENT_TYPES.get(type).Data)(data.buffer), dims);
}

function fill(name, target, result) {
  const describe = tensor => `${tensor.type}[${tensor.dims}]`;
  if (describe(target) !== describe(result)) {
    throw new Error(`the output '${name}' is ${describe(result)}, but the tensor given for it is ${describe(target)}`);
  }
  if (target.type === 'string') Object.assign(target.data, result.data);
  else target.data.set(result.data);
  return target;
}

export class InferenceSession {
  #engine;
  #handle;

  static async create(given, ...rest) {
    const [model, options] = splitArguments(given, rest);
    const request = {source: sourceOf(model, 'the model'), ...readOptions(options)};
    const bytes = [request.source, ...request.externalData.values()].filter(ArrayBuffer.isView);
    const engine = Engine.get();
    return new InferenceSession(engine, await engine.call('load', request, bytes));
  }

  constructor(engine, {handle, inputs, outputs}) {
    this.#engine = engine;
    this.#handle = handle;
    this.inputMetadata = inputs;
    this.outputMetadata = outputs;
    this.inputNames = Object.freeze(inputs.map(input => input.name));
    this.outputNames = Object.freeze(outputs.map(output => output.name));
  }

  async run(feeds, fetchesOrOptions) {
    if (this.#handle === undefined) throw new Error('the session is released');
    if (!isRecord(feeds) || feeds instanceof Tensor)
      throw new TypeError('feeds must map the names of inputs to tensors');
    const targets = this.#readFetches(fetchesOrOptions);
    const packed = Object.entries(feeds).map(([name, tensor]) => [name, pack(name, tensor)]);
    const bytes = packed.map(([, tensor]) => tensor.data).filter(ArrayBuffer.isView);
    const request = {handle: this.#handle, feeds: packed, fetches: [...targets.keys()]};
    const results = (await this.#engine.call('run', request, bytes)).map(unpack);
    return Object.fromEntries(
      [...targets].map(([name, target], i) => [name, target ? fill(name, target, results[i]) : results[i]]),
    );
  }

  // Runs that have started finish first.
  async release() {
    const handle = this.#handle;
    this.#handle = undefined;
    if (handle !== undefined) await this.#engine.call('release', handle);
  }

  // Maps each output that is wanted to the tensor that receives it, or to null.
  #readFetches(given = {}) {
    if (given instanceof Tensor || typeof given !== 'object' || given === null || given.length === 0) {
      throw new TypeError('fetches must list some names of outputs, or map them to null or to tensors');
    }
    // An object that has neither is the options of the run, none of which applies here.
    const wanted = Array.isArray(given)
      ? given.map(name => [name, null])
      : Object.entries(given).filter(([, to]) => to === null || to instanceof Tensor);
    for (const [name] of wanted) {
      if (!this.outputNames.includes(name)) {
        throw new RangeError(`the model has no output '${name}'; its outputs are ${this.outputNames.join(', ')}`);
      }
    }
    return new Map(wanted.length > 0 ? wanted : this.outputNames.map(name => [name, null]));
  }
}
