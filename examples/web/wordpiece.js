// BERT's uncased tokenizer.

const LONGEST_WORD = 100;
// Chinese characters and marks stand alone. BERT counts all of ASCII's symbols as marks.
const ALONE = /([\p{Script=Han}\p{P}!-/:-@[-`{-~])/gu;

export class WordPiece {
  #ids;

  // The contents of vocab.txt, which has a token on each line.
  constructor(vocabulary) {
    this.#ids = new Map(vocabulary.split(/\r?\n/).map((token, id) => [token, id]));
  }

  encode(text, mostTokens) {
    const plain = text
      .toLowerCase()
      .normalize('NFD')
      .replace(/[\p{Mn}\p{Cf}]/gu, '');
    const words = plain.replace(ALONE, ' $1 ').split(/\s+/).filter(Boolean);
    const pieces = words.flatMap(word => this.#split([...word])).slice(0, mostTokens - 2);
    return ['[CLS]', ...pieces, '[SEP]'].map(piece => this.#ids.get(piece));
  }

  // Takes the longest known piece, again and again.
  #split(letters) {
    if (letters.length > LONGEST_WORD) return ['[UNK]'];
    const pieces = [];
    for (let start = 0, end; start < letters.length; start = end) {
      const piece = () => (start > 0 ? '##' : '') + letters.slice(start, end).join('');
      for (end = letters.length; end > start && !this.#ids.has(piece()); ) --end;
      if (end === start) return ['[UNK]'];
      pieces.push(piece());
    }
    return pieces;
  }
}
