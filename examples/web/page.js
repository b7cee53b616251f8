import {env} from 'frit-web';
import {loadEmbedder} from './embedder.js';

const HUB = 'https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main';
const form = document.querySelector('form'),
  status = document.querySelector('#status');
const embedder = loadEmbedder(new URLSearchParams(location.search).get('model') ?? HUB);

function listItem({sentence, similarity}) {
  const item = document.querySelector('template').content.cloneNode(true);
  item.querySelector('meter').value = similarity;
  item.querySelector('output').value = similarity.toFixed(2);
  item.querySelector('span').textContent = sentence;
  return item;
}

async function rank() {
  const embed = await embedder;
  const sentences = form.sentences.value.split('\n').filter(line => line.trim());
  const start = performance.now();
  const [query, ...embeddings] = await Promise.all([form.query.value, ...sentences].map(embed));
  const milliseconds = Math.round(performance.now() - start);
  const cosine = embedding => embedding.reduce((sum, value, i) => sum + value * query[i], 0);
  const ranked = sentences.map((sentence, i) => ({sentence, similarity: cosine(embeddings[i])}));
  document.querySelector('ol').replaceChildren(...ranked.sort((a, b) => b.similarity - a.similarity).map(listItem));
  const threads = env.wasm.numThreads === 1 ? 'one thread' : `${env.wasm.numThreads} threads`;
  return `Embedded ${sentences.length + 1} sentences in ${milliseconds} ms, on ${threads}.`;
}

async function update(event) {
  event?.preventDefault();
  form.rank.disabled = true;
  status.textContent = await rank().catch(error => `Failed: ${error.message}`);
  form.rank.disabled = false;
}

form.addEventListener('submit', update);
update();
