// For each type of Tensor: its frit_dtype, and the array that holds its data. Of the types that share an array, the
// first is the one that the array implies.
export const ELEMENT_TYPES = new Map([
  ['float32', {code: 1, Data: Float32Array}],
  ['uint8', {code: 2, Data: Uint8Array}],
  ['int8', {code: 3, Data: Int8Array}],
  ['uint16', {code: 4, Data: Uint16Array}],
  ['int16', {code: 5, Data: Int16Array}],
  ['int32', {code: 6, Data: Int32Array}],
  ['int64', {code: 7, Data: BigInt64Array}],
  ['string', {code: 8, Data: Array}],
  ['bool', {code: 9, Data: Uint8Array}],
  ['float16', {code: 10, Data: globalThis.Float16Array ?? Uint16Array}],
  ['float64', {code: 11, Data: Float64Array}],
  ['uint32', {code: 12, Data: Uint32Array}],
  ['uint64', {code: 13, Data: BigUint64Array}],
  ['uint4', {code: 21, Data: Uint8Array, isPacked: true}],
  ['int4', {code: 22, Data: Int8Array, isPacked: true}],
]);
