// Finding a name as people type it: in any case and order of words, and on any keyboard.

const sameLetter = new Intl.Collator("en", { sensitivity: "base" });
const ALPHABET = [..."abcdefghijklmnopqrstuvwxyz"];
const SPELLINGS = [...ALPHABET, ...ALPHABET.flatMap((first) => ALPHABET.map((second) => first + second))];
const spelt = new Map();

// Some letters are not a plain one with an accent, but are sorted as plain ones: ø as o, æ as ae.
function plainLetter(letter) {
  if (!spelt.has(letter)) spelt.set(letter, SPELLINGS.find((plain) => !sameLetter.compare(plain, letter)) ?? letter);
  return spelt.get(letter);
}

function folded(text) {
  const bare = text.normalize("NFKD").replace(/\p{M}/gu, "").toUpperCase().toLowerCase();
  return bare.replace(/(?![a-z])\p{Script=Latin}/gu, plainLetter);
}

// Runs of letters, and numbers without their leading zeros.
const wordsOf = (text) => (text.match(/\p{L}+|\p{N}+/gu) ?? []).map((word) => word.replace(/^0+(?=.)/, "")).sort();

function searchKey(name) {
  const text = folded(name);
  return { name, text, words: wordsOf(text), pieces: text.split(/[\s,]+/).filter(Boolean) };
}

const [EXACT, SAME_WORDS, WHOLE_WORDS, PART, NO_MATCH] = [0, 1, 2, 3, 4];

function closeness(key, wanted) {
  if (key.name === wanted.name) return EXACT;
  const whole = wanted.words.length && wanted.words.every((word) => key.words.includes(word));
  if (whole) return key.words.join() === wanted.words.join() ? SAME_WORDS : WHOLE_WORDS;
  return wanted.pieces.every((piece) => key.text.includes(piece)) ? PART : NO_MATCH;
}
