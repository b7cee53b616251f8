// All that differs between a browser and Node.

// Bundlers do not see this as an import.
const builtin = globalThis.process?.type === 'renderer' ? undefined : globalThis.process?.getBuiltinModule;

export const canShareMemory = builtin !== undefined || globalThis.crossOriginIsolated === true;

export const processorCount = () => builtin?.('os').availableParallelism() ?? navigator.hardwareConcurrency ?? 1;

// A copy that can be transferred. Posting a view would copy all of its buffer.
export const copyBytes = view => new Uint8Array(view.buffer, view.byteOffset, view.byteLength).slice();

export const isBuffer = value => /^\[object (Shared)?ArrayBuffer]$/.test(Object.prototype.toString.call(value));

// Turns a path, a URL or bytes into what the worker can be sent, and `read` there.
export function sourceOf(value, what) {
  if (value instanceof URL) return value.href;
  if (typeof value === 'string') {
    if (!builtin) return new URL(value, globalThis.document?.baseURI ?? location.href).href;
    return /^(file|https?|data):/.test(value) ? value : builtin('url').pathToFileURL(value).href;
  }
  if (value instanceof Blob) return value;
  if (isBuffer(value)) return copyBytes(new Uint8Array(value));
  if (ArrayBuffer.isView(value)) return copyBytes(value);
  throw new TypeError(`${what} must be a URL, a path, an ArrayBuffer, a Uint8Array or a Blob`);
}

const isFile = url => builtin !== undefined && url.startsWith('file:');

async function download(url) {
  const response = await fetch(url).catch(error => {
    throw new Error(`cannot fetch ${url}: ${error.message}`);
  });
  if (!response.ok) throw new Error(`cannot fetch ${url}: the server answers ${response.status}`);
  return response;
}

export async function read(source) {
  if (source instanceof Uint8Array) return source;
  if (source instanceof Blob) return new Uint8Array(await source.arrayBuffer());
  if (isFile(source)) return builtin('fs/promises').readFile(new URL(source));
  return new Uint8Array(await (await download(source)).arrayBuffer());
}

export async function compile(source) {
  if (builtin || typeof source !== 'string') return WebAssembly.compile(await read(source));
  const response = await download(source);
  // Browsers keep the machine code of a module that they stream, which they do only if it is served as one.
  if (response.headers.get('Content-Type') === 'application/wasm') return WebAssembly.compileStreaming(response);
  return WebAssembly.compile(await response.arrayBuffer());
}

// A worker's script must have the page's origin, but may import one from a CDN. Undefined if the package is the page's.
export function foreignScript(name) {
  const url = new URL(name, import.meta.url);
  if (builtin || url.origin === globalThis.origin) return undefined;
  return URL.createObjectURL(new Blob([`import ${JSON.stringify(url)};`], {type: 'text/javascript'}));
}

// Starts worker.js. In Node, it keeps the process alive only while it is busy.
export function startWorker(onMessage, onFailure) {
  if (builtin) {
    const {Worker} = builtin('worker_threads');
    const worker = new Worker(new URL('./worker.js', import.meta.url), {execArgv: []});
    worker.on('message', onMessage).on('error', error => onFailure(error.message));
    return {worker, setBusy: isBusy => (isBusy ? worker.ref() : worker.unref())};
  }
  const script = foreignScript('./worker.js');
  // Bundlers find a worker by this very spelling.
  const worker = script
    ? new Worker(script, {type: 'module'})
    : new Worker(new URL('./worker.js', import.meta.url), {type: 'module'});
  worker.onmessage = event => onMessage(event.data);
  worker.onerror = event => onFailure(event.message ?? 'its script did not load');
  return {worker, setBusy() {}};
}

// The worker's end.
export const parentPort = () => builtin?.('worker_threads').parentPort ?? globalThis;
