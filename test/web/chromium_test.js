import assert from 'node:assert/strict';
import {join} from 'node:path';
import {after, before, describe, test} from 'node:test';
import {Chromium} from '../../tools/web/chromium.js';
import {serve} from '../../tools/web/server.js';
import {cases} from './cases.js';

const [project] = process.argv.slice(2);
const folders = {
  '/package/': join(project, 'node_modules/frit-web'),
  '/models/': join(project, 'models'),
  '/test/': import.meta.dirname,
};

async function prepare(origin) {
  const frit = await import(`${origin}/package/index.js`);
  frit.env.wasm.numThreads = 3;
  const locate = name => `models/${name}`;
  const read = async name => new Uint8Array(await (await fetch(locate(name))).arrayBuffer());
  globalThis.context = {...frit, locate, read};
}

const browser = new Chromium();
after(() => browser.close());

const PAGES = [
  {title: 'an isolated page', isolated: true, threads: 3},
  {title: 'a page that is not isolated', isolated: false, threads: 1},
  {title: 'an isolated page, with the package from another origin', isolated: true, threads: 3, isForeign: true},
];

for (const {title, isolated, threads, isForeign} of PAGES) {
  describe(title, () => {
    let page;
    before(async () => {
      page = await browser.open(await serve(folders, {isolated}));
      await page.evaluate(prepare, isForeign ? await serve(folders, {isolated: false}) : '');
    });
    after(() => page.close());

    for (const name of Object.keys(cases)) {
      test(name, () => page.evaluate(async name => (await import('/test/cases.js')).cases[name](context), name));
    }

    test(`has ${threads} of the 3 threads that it asked for`, async () => {
      assert.deepEqual(await page.evaluate(() => [crossOriginIsolated, context.env.wasm.numThreads]), [
        isolated,
        threads,
      ]);
      assert.equal(await browser.countWorkers(), threads);
    });
  });
}
