// Settings of the engine, which reads them when the first session is created.

import {canShareMemory, processorCount, sourceOf} from './host.js';

export const env = {wasm: {numThreads: 0, wasmPaths: undefined, wasmBinary: undefined}};

function chooseThreads(wanted) {
  if (!Number.isInteger(wanted) || wanted < 0) {
    throw new RangeError(`env.wasm.numThreads is ${wanted}; expected a whole number, or 0 for the default`);
  }
  if (!canShareMemory) return 1;
  // Half of the processors are often other threads of the same cores, or slow cores.
  return wanted || Math.min(4, Math.ceil(processorCount() / 2));
}

function locateModule({wasmPaths, wasmBinary}) {
  const given = wasmBinary ?? (typeof wasmPaths === 'string' ? `${wasmPaths}frit.wasm` : wasmPaths?.wasm);
  return sourceOf(given ?? new URL('./frit.wasm', import.meta.url), 'the WebAssembly module');
}

// Leaves the number of threads that will be used in env.wasm.numThreads.
export function settleSettings() {
  env.wasm.numThreads = chooseThreads(env.wasm.numThreads ?? 0);
  return {threads: env.wasm.numThreads, module: locateModule(env.wasm)};
}
