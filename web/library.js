// frit.h from JavaScript. The build exports each of its functions that a script in this folder names.

import createModule from './frit.js';
import {compile, foreignScript} from './host.js';

const CODES = ['OK', 'INVALID', 'UNSUPPORTED', 'NOT_FOUND', 'OUT_OF_MEMORY', 'FAILED', 'STOPPED'];
const POINTER_BYTES = 4;

export const failure = (code, message) => Object.assign(new Error(message), {code});

// After one of these the module's memory cannot be trusted, and the worker is replaced.
const fatal = message => Object.assign(new Error(message), {isFatal: true});

export class Library {
  #module;

  static async load({module: source, threads}) {
    try {
      const code = await compile(source);
      const module = await new Promise((resolve, reject) => {
        createModule({
          helperThreads: threads - 1,
          mainScriptUrlOrBlob: foreignScript('./frit.js'),
          instantiateWasm(imports, receive) {
            WebAssembly.instantiate(code, imports)
              .then(instance => receive(instance, code))
              .catch(reject);
          },
        }).then(resolve, reject);
      });
      return new Library(module, threads);
    } catch (error) {
      throw fatal(`Frit cannot start: ${error.message}; env.wasm.wasmPaths must lead to this release's frit.wasm`);
    }
  }

  constructor(module, threads) {
    this.#module = module;
    this.threads = threads;
  }

  // Results of 32 bits are taken as unsigned, as addresses go up to 4 GB.
  call(name, ...args) {
    try {
      const result = this.#module[`_${name}`](...args);
      return typeof result === 'number' ? result >>> 0 : result;
    } catch (error) {
      throw fatal(`Frit crashed in ${name} (${error.message}); create its sessions again`);
    }
  }

  // For a function that returns a status.
  check(name, ...args) {
    const status = this.call(name, ...args);
    if (status === 0) return;
    const code = CODES[this.call('frit_status_code', status)] ?? 'FAILED';
    const message = this.text(this.call('frit_status_message', status));
    this.call('frit_status_free', status);
    throw failure(code, message);
  }

  // Do not keep it: the memory may grow.
  view(Type, address, length) {
    return new Type(this.#module.wasmMemory.buffer, address, length);
  }

  text(address, length = this.view(Uint8Array, address).indexOf(0)) {
    // Browsers do not decode shared memory.
    return new TextDecoder('utf-8', {ignoreBOM: true}).decode(this.view(Uint8Array, address, length).slice());
  }
}

// Owns memory and handles until it is closed.
export class Scope {
  #library;
  #owned = [];

  static during(library, body) {
    const scope = new Scope(library);
    try {
      return body(scope);
    } finally {
      scope.close();
    }
  }

  constructor(library) {
    this.#library = library;
  }

  close() {
    for (const [free, address] of this.#owned.splice(0).reverse()) this.#library.call(free, address);
  }

  own(free, address) {
    this.#owned.push([free, address]);
    return address;
  }

  allocate(bytes) {
    const address = bytes < 2 ** 31 ? this.#library.call('malloc', Math.max(bytes, 1)) : 0;
    if (address === 0) throw failure('OUT_OF_MEMORY', `cannot allocate ${bytes} bytes`);
    return this.own('free', address);
  }

  array(Type, values) {
    const address = this.allocate(values.length * Type.BYTES_PER_ELEMENT);
    this.#library.view(Type, address, values.length).set(values);
    return address;
  }

  text(text) {
    return this.array(Uint8Array, new TextEncoder().encode(`${text}\0`));
  }

  // Calls a function whose last parameter receives a handle.
  create(name, free, ...args) {
    const result = this.allocate(POINTER_BYTES);
    this.#library.check(name, ...args, result);
    return this.own(free, this.#library.view(Uint32Array, result, 1)[0]);
  }
}
