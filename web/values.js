// Moves tensors into and out of the module's memory. Between threads, a tensor's data is its bytes or its strings.

import {ELEMENT_TYPES} from './element_types.js';
import {failure, Scope} from './library.js';

export const TENSOR_KIND = 1;

export const typeName = (library, code) => library.text(library.call('frit_dtype_name', code));

// JavaScript has two of these to a byte, the first in the low bits. Frit has one, with its sign extended.
function spreadNibbles(packed, spread, isSigned) {
  for (let i = 0; i < spread.length; ++i) {
    const high = packed[i >> 1] << (i % 2 === 0 ? 28 : 24);
    spread[i] = isSigned ? high >> 28 : high >>> 28;
  }
}

function packNibbles(spread) {
  const packed = new Uint8Array(Math.ceil(spread.length / 2));
  spread.forEach((value, i) => (packed[i >> 1] |= (value & 15) << ((i % 2) * 4)));
  return packed;
}

function writeStrings(library, scope, shape, rank, strings) {
  const encoder = new TextEncoder();
  const encoded = strings.map(text => encoder.encode(text));
  const starts = scope.array(
    Uint32Array,
    encoded.map(bytes => scope.array(Uint8Array, bytes)),
  );
  const lengths = scope.array(
    Uint32Array,
    encoded.map(bytes => bytes.length),
  );
  return scope.create('frit_value_strings', 'frit_value_free', shape, rank, starts, lengths, strings.length);
}

function readStrings(library, value, count) {
  return Scope.during(library, scope => {
    const length = scope.array(Uint32Array, [0]);
    return Array.from({length: count}, (_, index) => {
      const start = library.call('frit_value_string', value, index, length);
      return library.text(start, library.view(Uint32Array, length, 1)[0]);
    });
  });
}

function elementsOf(library, value) {
  const width = library.call('frit_dtype_size', library.call('frit_value_dtype', value));
  return library.view(
    Uint8Array,
    library.call('frit_value_data', value),
    library.call('frit_value_count', value) * width,
  );
}

// Gives a frit_value that the scope owns.
export function writeTensor(library, scope, {type, dims, data}) {
  const shape = scope.array(BigInt64Array, dims.map(BigInt));
  if (type === 'string') return writeStrings(library, scope, shape, dims.length, data);
  const {code, isPacked} = ELEMENT_TYPES.get(type);
  const value = scope.create('frit_value_allocate', 'frit_value_free', scope.text('cpu'), code, shape, dims.length);
  const elements = elementsOf(library, value);
  if (isPacked) spreadNibbles(data, elements, type === 'int4');
  else elements.set(type === 'bool' ? data.map(byte => byte !== 0) : data);
  return value;
}

export function readTensor(library, value, name) {
  const isTensor = library.call('frit_value_kind', value) === TENSOR_KIND;
  const type = typeName(library, library.call('frit_value_dtype', value));
  if (!isTensor || !ELEMENT_TYPES.has(type)) {
    const problem = isTensor ? `is of type ${type}, which a Tensor cannot hold` : 'is not a tensor';
    throw failure(
      'UNSUPPORTED',
      `output '${name}' ${problem}; leave it out of the fetches, or convert it in the model`,
    );
  }
  const rank = library.call('frit_value_rank', value);
  const dims = Array.from(library.view(BigInt64Array, library.call('frit_value_shape', value), rank), Number);
  if (type === 'string')
    return {type, dims, data: readStrings(library, value, library.call('frit_value_count', value))};
  const elements = elementsOf(library, value);
  return {type, dims, data: ELEMENT_TYPES.get(type).isPacked ? packNibbles(elements) : elements.slice()};
}
