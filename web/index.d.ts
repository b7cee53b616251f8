/** Bytes, or where to find them: a URL, or in Node also a path. */
export type Source = string | URL | Blob | ArrayBufferLike | Uint8Array;

export interface Env {
  /** Read when the first session is created. */
  readonly wasm: {
    /**
     * 0, the default, takes half of the processors, and at most 4. A page that is not cross-origin isolated gets 1.
     * Once a session is created, this is the number in use.
     */
    numThreads?: number;
    /** What precedes "frit.wasm" in its URL, or the whole URL. By default it lies beside the package's scripts. */
    wasmPaths?: string | {wasm?: string | URL};
    /** The contents of frit.wasm, which is then not fetched. */
    wasmBinary?: ArrayBufferLike | Uint8Array;
  };
}
export const env: Env;

export namespace Tensor {
  interface DataTypeMap {
    float32: Float32Array;
    float64: Float64Array;
    /** A Float16Array where JavaScript has those, and otherwise the bits in a Uint16Array. Either is accepted. */
    float16: typeof globalThis extends {Float16Array: {prototype: infer Halves}} ? Halves | Uint16Array : Uint16Array;
    int8: Int8Array;
    int16: Int16Array;
    int32: Int32Array;
    int64: BigInt64Array;
    uint8: Uint8Array;
    uint16: Uint16Array;
    uint32: Uint32Array;
    uint64: BigUint64Array;
    /** Two elements to a byte, the first in the low bits. */
    int4: Int8Array;
    uint4: Uint8Array;
    bool: Uint8Array;
    string: string[];
  }
  type Type = keyof DataTypeMap;
  type DataType = DataTypeMap[Type];
}

export interface TypedTensor<T extends Tensor.Type> {
  readonly type: T;
  readonly dims: readonly number[];
  readonly size: number;
  readonly data: Tensor.DataTypeMap[T];
  readonly location: 'cpu' | 'none';
  getData(): Promise<Tensor.DataTypeMap[T]>;
  /** Shares the data. */
  reshape(dims: readonly number[]): TypedTensor<T>;
  dispose(): void;
}
export interface Tensor extends TypedTensor<Tensor.Type> {}

type Dims = readonly number[];
type PlainData<T extends Tensor.Type> = T extends 'string'
  ? readonly string[]
  : T extends 'bool'
    ? readonly boolean[] | readonly number[]
    : T extends 'int64' | 'uint64'
      ? readonly bigint[] | readonly number[]
      : T extends 'uint8'
        ? readonly number[] | Uint8ClampedArray
        : readonly number[];

/** A typed array is shared, and a plain array converted. Without dims, the tensor is a vector. */
export interface TensorConstructor {
  new <T extends Tensor.Type>(type: T, data: Tensor.DataTypeMap[T] | PlainData<T>, dims?: Dims): TypedTensor<T>;
  new (data: Float32Array, dims?: Dims): TypedTensor<'float32'>;
  new (data: Float64Array, dims?: Dims): TypedTensor<'float64'>;
  new (data: Int8Array, dims?: Dims): TypedTensor<'int8'>;
  new (data: Int16Array, dims?: Dims): TypedTensor<'int16'>;
  new (data: Int32Array, dims?: Dims): TypedTensor<'int32'>;
  new (data: BigInt64Array, dims?: Dims): TypedTensor<'int64'>;
  new (data: Uint8Array | Uint8ClampedArray, dims?: Dims): TypedTensor<'uint8'>;
  new (data: Uint16Array, dims?: Dims): TypedTensor<'uint16'>;
  new (data: Uint32Array, dims?: Dims): TypedTensor<'uint32'>;
  new (data: BigUint64Array, dims?: Dims): TypedTensor<'uint64'>;
  new (data: readonly boolean[], dims?: Dims): TypedTensor<'bool'>;
  new (data: readonly string[], dims?: Dims): TypedTensor<'string'>;
  new (data: Tensor.DataType, dims?: Dims): Tensor;
}
export const Tensor: TensorConstructor;

export namespace InferenceSession {
  type FeedsType = {readonly [name: string]: Tensor};
  /** The outputs to compute. One that is mapped to a tensor is written into it. */
  type FetchesType = readonly string[] | {readonly [name: string]: Tensor | null};
  type ReturnType = {[name: string]: Tensor};

  /** ONNX Runtime's other options are accepted, and have no effect. */
  interface SessionOptions {
    /** If given, it must include 'wasm' or 'cpu'. */
    executionProviders?: readonly (string | {readonly name: string})[];
    /** `path` is the location as the model spells it. A string serves as both. */
    externalData?: readonly (string | {readonly path: string; readonly data: Source})[];
    freeDimensionOverrides?: {readonly [name: string]: number};
    /** 'disabled' turns fusion off. */
    graphOptimizationLevel?: 'disabled' | 'basic' | 'extended' | 'layout' | 'all';
    [other: string]: unknown;
  }
  /** Accepted, with no effect. */
  type RunOptions = {readonly [option: string]: unknown};

  type ValueMetadata =
    | {readonly name: string; readonly isTensor: false}
    | {
        readonly name: string;
        readonly isTensor: true;
        readonly type: Tensor.Type;
        /** An extent that varies is its name, which may be empty. */
        readonly shape: readonly (number | string)[];
      };
}

export interface InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  /** The feeds are copied before this returns. After a rejection the session still works. */
  run(feeds: InferenceSession.FeedsType, options?: InferenceSession.RunOptions): Promise<InferenceSession.ReturnType>;
  run(
    feeds: InferenceSession.FeedsType,
    fetches: InferenceSession.FetchesType,
    options?: InferenceSession.RunOptions,
  ): Promise<InferenceSession.ReturnType>;
  /** Frees the session's memory, which garbage collection does not. */
  release(): Promise<void>;
}

export interface InferenceSessionFactory {
  create(model: Source, options?: InferenceSession.SessionOptions): Promise<InferenceSession>;
  create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: InferenceSession.SessionOptions,
  ): Promise<InferenceSession>;
}
export const InferenceSession: InferenceSessionFactory;

declare const frit: {env: Env; InferenceSession: InferenceSessionFactory; Tensor: TensorConstructor};
export default frit;
