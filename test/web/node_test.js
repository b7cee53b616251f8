import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import {readFileSync} from 'node:fs';
import {createRequire} from 'node:module';
import {join} from 'node:path';
import {test} from 'node:test';
import {pathToFileURL} from 'node:url';
import {cases, heavyCases} from './cases.js';

const [project] = process.argv.slice(2);
const frit = await import(pathToFileURL(createRequire(`${project}/`).resolve('frit-web')));
const locate = name => join(project, 'models', name);
const context = {...frit, locate, read: async name => new Uint8Array(readFileSync(locate(name)))};

test('reports a module that is missing or damaged, and starts once it is there', async () => {
  const create = () => frit.InferenceSession.create(locate('arithmetic.onnx'));
  frit.env.wasm.numThreads = 3;
  frit.env.wasm.wasmPaths = '/nowhere/';
  await assert.rejects(create, /cannot start.*nowhere\/frit\.wasm/);
  frit.env.wasm.wasmPaths = {wasm: locate('weights.bin')};
  await assert.rejects(create, /cannot start/);
  frit.env.wasm.wasmPaths = join(project, 'node_modules/frit-web/');
  await create();
  assert.equal(frit.env.wasm.numThreads, 3);
});

for (const [name, body] of Object.entries({...cases, ...heavyCases})) test(name, () => body(context));

test('lets a program end that has released nothing, and stops its threads with the last session', () => {
  const program = `
    import ort from 'frit-web';
    ort.env.wasm.numThreads = 2;
    const a = new ort.Tensor(new Float32Array(300 * 300).fill(1), [300, 300]);
    for (const releases of [true, true, false]) {
      const session = await ort.InferenceSession.create('models/product.onnx');
      console.log(String((await session.run({a, b: a})).y.data.at(-1)));
      if (releases) await session.release();
    }`;
  const output = execFileSync(process.execPath, ['--input-type=module', '-e', program], {
    cwd: project,
    encoding: 'utf8',
  });
  assert.equal(output, '300\n300\n300\n');
});
