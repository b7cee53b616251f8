// Uses the example as a visitor would, and leaves a screenshot in the project's folder.

import assert from 'node:assert/strict';
import {existsSync, readFileSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {after, test} from 'node:test';
import {WordPiece} from '../../examples/web/wordpiece.js';
import {Chromium} from '../../tools/web/chromium.js';
import {serve} from '../../tools/web/server.js';

const [project] = process.argv.slice(2);
const root = join(import.meta.dirname, '../..'),
  model = join(root, '.cache/web-models/minilm');
if (!existsSync(join(model, 'onnx/model_quantized.onnx'))) {
  console.log('skipped: tools/web/web_models.py has not downloaded MiniLM');
  process.exit(77);
}

const browser = new Chromium();
after(() => browser.close());
const folders = {'/node_modules/': join(project, 'node_modules'), '/minilm/': model, '/': join(root, 'examples/web')};

async function readPage(query) {
  const form = document.querySelector('form');
  if (query) {
    form.query.value = query;
    form.rank.click();
  }
  while (form.rank.disabled) await new Promise(resolve => setTimeout(resolve, 20));
  const ranking = [...document.querySelectorAll('li span')].map(sentence => sentence.textContent);
  return {status: document.querySelector('#status').textContent, ranking};
}

test('the tokenizer splits words, marks and accents as BERT does', () => {
  const vocabulary = readFileSync(join(model, 'vocab.txt'), 'utf8'),
    tokens = vocabulary.split('\n');
  const split = (text, most) =>
    new WordPiece(vocabulary)
      .encode(text, most)
      .map(id => tokens[id])
      .join(' ');
  assert.equal(
    split("Café's  embeddings: $5 日本 🦜", 99),
    "[CLS] cafe ' s em ##bed ##ding ##s : $ 5 日 本 [UNK] [SEP]",
  );
  assert.equal(split('one two three', 4), '[CLS] one two [SEP]');
});

for (const isolated of [true, false]) {
  test(`ranks sentences by meaning, ${isolated ? 'isolated' : 'not isolated'}`, async () => {
    const page = await browser.open(`${await serve(folders, {isolated})}/index.html?model=/minilm`);
    const first = await page.evaluate(readPage);
    assert.match(first.status, /^Embedded 6 sentences/);
    assert.match(first.ranking[0], /^Refunds/);
    writeFileSync(join(project, 'example.png'), await page.screenshot());
    assert.match((await page.evaluate(readPage, 'baking a cake')).ranking[0], /^Whisk/);
    assert.match((await page.evaluate(readPage, 'a pet that likes warmth')).ranking[0], /^Our cat/);
    await page.close();
  });
}

test('says when the model cannot be had', async () => {
  const page = await browser.open(`${await serve(folders, {isolated: false})}/index.html?model=/nowhere`);
  assert.match((await page.evaluate(readPage)).status, /^Failed: cannot fetch .*nowhere/);
});
