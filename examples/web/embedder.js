import {InferenceSession, Tensor} from 'frit-web';
import {WordPiece} from './wordpiece.js';

const MOST_TOKENS = 256;

// Gives a function from a sentence to its embedding, a vector of length one.
export async function loadEmbedder(folder) {
  const [session, vocabulary] = await Promise.all([
    InferenceSession.create(`${folder}/onnx/model_quantized.onnx`),
    fetch(`${folder}/vocab.txt`),
  ]);
  if (!vocabulary.ok) throw new Error(`cannot fetch ${vocabulary.url}`);
  const tokenizer = new WordPiece(await vocabulary.text());

  return async sentence => {
    const ids = tokenizer.encode(sentence, MOST_TOKENS);
    const row = values => new Tensor('int64', values, [1, ids.length]);
    const {last_hidden_state: states} = await session.run({
      input_ids: row(ids),
      attention_mask: row(ids.map(() => 1)),
      token_type_ids: row(ids.map(() => 0)),
    });
    const sum = new Float32Array(states.dims[2]);
    states.data.forEach((value, i) => (sum[i % sum.length] += value));
    const length = Math.hypot(...sum);
    return sum.map(value => value / length);
  };
}
