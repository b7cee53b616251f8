import {ELEMENT_TYPES} from './element_types.js';

// Unlike instanceof, this knows the arrays of other frames.
const arrayName = data => (ArrayBuffer.isView(data) ? data[Symbol.toStringTag] : undefined);

function inferType(data) {
  if (Array.isArray(data) && typeof data[0] === 'string') return 'string';
  if (Array.isArray(data) && typeof data[0] === 'boolean') return 'bool';
  if (arrayName(data) === 'Uint8ClampedArray') return 'uint8';
  for (const [type, {Data}] of ELEMENT_TYPES) {
    if (arrayName(data) === Data.name) return type;
  }
  throw new TypeError("the data does not imply a type; name it, as in new Tensor('float32', data, dims)");
}

// Shares a typed array's elements, and converts a plain array's.
function convertData(type, data) {
  const {Data} = ELEMENT_TYPES.get(type) ?? {};
  if (Data === undefined)
    throw new TypeError(`'${type}' is not one of the types ${[...ELEMENT_TYPES.keys()].join(', ')}`);
  if (type === 'string') {
    if (Array.isArray(data)) return data;
    throw new TypeError('the data of a string tensor must be an array of strings');
  }
  if (arrayName(data) === Data.name) return data;
  const hasSameBits = arrayName(data) === {uint8: 'Uint8ClampedArray', float16: 'Uint16Array'}[type];
  if (hasSameBits && ArrayBuffer.isView(data)) return new Data(data.buffer, data.byteOffset, data.length);
  // Without Float16Array, the numbers would be taken for bits.
  if (!Array.isArray(data) || (type === 'float16' && Data === Uint16Array)) {
    throw new TypeError(`the data of a ${type} tensor must be a ${Data.name}`);
  }
  return type === 'int64' || type === 'uint64' ? Data.from(data, BigInt) : Data.from(data);
}

// Throws unless the data fills the dims exactly, and gives the number of elements.
function checkSize(type, data, dims) {
  if (!Array.isArray(dims)) throw new TypeError('dims must be an array of numbers');
  for (const [axis, extent] of dims.entries()) {
    if (!Number.isSafeInteger(extent)) throw new TypeError(`dims[${axis}] is ${extent}; expected an integer`);
    if (extent < 0) throw new RangeError(`dims[${axis}] is ${extent}; expected zero or more`);
  }
  const size = dims.reduce((product, extent) => product * extent, 1);
  const length = ELEMENT_TYPES.get(type).isPacked ? Math.ceil(size / 2) : size;
  if (data.length !== length) throw new Error(`dims [${dims}] need data of length ${length}, not ${data.length}`);
  return size;
}

export class Tensor {
  #data;

  constructor(...args) {
    const [type, data, dims] = typeof args[0] === 'string' ? args : [inferType(args[0]), ...args];
    this.#data = convertData(type, data);
    this.type = type;
    this.dims = dims ?? [this.#data.length];
    this.size = checkSize(type, this.#data, this.dims);
  }

  get data() {
    if (this.#data === undefined) throw new Error('the tensor is disposed');
    return this.#data;
  }

  get location() {
    return this.#data === undefined ? 'none' : 'cpu';
  }

  async getData() {
    return this.data;
  }

  reshape(dims) {
    return new Tensor(this.type, this.data, dims);
  }

  dispose() {
    this.#data = undefined;
  }
}
