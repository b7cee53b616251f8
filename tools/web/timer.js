// The package's side of web_benchmark.py: answers each line of JSON, a method and its arguments, with another.

import {readdirSync, readFileSync} from 'node:fs';
import {join} from 'node:path';
import {createInterface} from 'node:readline';
import {pathToFileURL} from 'node:url';
import {brotliCompressSync, gzipSync} from 'node:zlib';
import {Chromium} from './chromium.js';
import {serve} from './server.js';

const [folder, models, host] = process.argv.slice(2);

// These two run in the host, so they share only its globals.
async function load(script, model, inputs) {
  const {env, InferenceSession, Tensor} = await import(script);
  env.wasm.numThreads = 1;
  await globalThis.session?.release();
  globalThis.session = await InferenceSession.create(model);
  globalThis.feeds = Object.fromEntries(Object.entries(inputs).map(([name, parts]) => [name, new Tensor(...parts)]));
  return Array.from((await session.run(feeds))[session.outputNames[0]].data);
}

async function time(runs) {
  const spent = ({user, system}) => (user + system) / 1000;
  const now = () => (globalThis.process ? spent(process.cpuUsage()) : performance.now());
  const milliseconds = [];
  while (milliseconds.length < runs) {
    const start = now();
    await session.run(feeds);
    milliseconds.push(now() - start);
  }
  return milliseconds;
}

// All that a page fetches.
function weigh() {
  const files = readdirSync(folder)
    .filter(name => /\.(js|wasm)$/.test(name))
    .map(name => readFileSync(join(folder, name)));
  const total = pack => files.reduce((sum, bytes) => sum + pack(bytes).length, 0);
  return {
    plain: total(bytes => bytes),
    gzip: total(bytes => gzipSync(bytes, {level: 9})),
    brotli: total(brotliCompressSync),
  };
}

const browser = host === 'chromium' ? new Chromium() : undefined;
// Only an isolated page has a fine clock.
const page = await browser?.open(await serve({'/package/': folder, '/models/': models}, {isolated: true}));
const methods = page
  ? {
      weigh,
      load: (model, inputs) => page.evaluate(load, '/package/index.js', `/models/${model}`, inputs),
      time: runs => page.evaluate(time, runs),
    }
  : {
      weigh,
      load: (model, inputs) => load(pathToFileURL(join(folder, 'index.js')), join(models, model), inputs),
      time,
    };

try {
  for await (const line of createInterface({input: process.stdin})) {
    const [method, ...args] = JSON.parse(line);
    console.log(JSON.stringify(await methods[method](...args)));
  }
} finally {
  await browser?.close();
}
