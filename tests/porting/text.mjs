// The guide's sections "Text" and "Text members", but for running the language model's graph.

const UNSPACED = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"]
  .map((script) => `\\p{Script=${script}}`)
  .join("")
  .concat("\\u30fc");
const IN_WORD = `[[\\p{L}\\p{M}\\p{N}]--[${UNSPACED}]]`;
const PUNCTUATION = new RegExp(`[[\\p{P}\\p{Cc}]--']|(?<!${IN_WORD})'|'(?!${IN_WORD})`, "gv");
const SPACE_BESIDE_UNSPACED = new RegExp(`(?<=[${UNSPACED}]) | (?=[${UNSPACED}])`, "gu");
const SPACED_WORD = new RegExp(`^[^ ${UNSPACED}]+`, "u");
const graphemes = new Intl.Segmenter();

const singleSpaced = (text) => text.replace(/\p{White_Space}+/gu, " ").trim();
const lastCharacters = (text, count) => [...text].slice(-count).join("");

// JavaScript has no case folding. This equals it for all but a few letters, such as Cherokee's.
const foldCase = (text) =>
  text.replace(/[^ı]/gu, (letter) => letter.toLowerCase().toUpperCase().toLowerCase());

export function normalize(text, withPunctuation = false) {
  text = foldCase(text.replace(/[\p{Cf}\p{Cs}]/gu, "").normalize("NFKC")).normalize("NFKC");
  text = text.replace(/[\u2019\u02bc]/g, "'");
  if (!withPunctuation) text = text.replace(/(?<=\p{Nd}),(?=\p{Nd}{3}(?!\p{Nd}))/gu, "").replace(PUNCTUATION, " ");
  return singleSpaced(text).replace(SPACE_BESIDE_UNSPACED, "");
}

export function words(normalized) {
  const found = [];
  for (let rest = normalized; rest; rest = rest.slice(found.at(-1).length).trimStart()) {
    found.push(rest.match(SPACED_WORD)?.[0] ?? graphemes.segment(rest).containing(0).segment);
  }
  return found;
}

export function agentLine(context, prompt) {
  const skipped = ["user", "system", "tool", "function", "developer"];
  const spoken = context.filter(({ role, content }) => content?.trim() && !skipped.includes(role.trim().toLowerCase()));
  return /\{(agent|context|question)\}/.test(prompt) ? singleSpaced(spoken.at(-1)?.content ?? "") : "";
}

function digitsAtEnd(text) {
  const unit = /^(one|two|three|four|five|six|seven|eight|nine)$/;
  let [count, next] = [0, ""];
  for (const word of text.split(" ").slice(-20).reverse()) {
    if (/^\p{Nd}+$/u.test(word)) count += [...word].length;
    else if (unit.test(word) || /^(zero|oh|double)$/.test(word)) count += 1;
    else if (/^(ten|eleven|twelve|(thir|four|fif|six|seven|eigh|nine)teen|triple)$/.test(word)) count += 2;
    else if (/^(twen|thir|for|fif|six|seven|eigh|nine)ty$/.test(word)) count += unit.test(next) ? 1 : 2;
    else break;
    next = word;
  }
  return count;
}

export function promptTokens(tokenizer, specialTokens, settings, text, agent) {
  const encode = (string) => tokenizer.encode(string, { add_special_tokens: false }).ids;
  const plain = (string) =>
    specialTokens.reduce((rest, token) => rest.replaceAll(token, " "), lastCharacters(string, 16 * settings.max_tokens));

  function shorten(string, excess) {
    const ids = encode(string);
    if (ids.length <= excess) return "";
    // This library gives no offsets, so the tokens are decoded to find the characters that they cover.
    const covered = [...tokenizer.decode(ids.slice(0, excess), { clean_up_tokenization_spaces: false })];
    const rest = [...string].slice(Math.max(1, covered.length));
    return rest.slice(rest.slice(0, 16).indexOf(" ") + 1).join("");
  }

  [text, agent] = [plain(text), plain(agent)];
  let ids;
  for (;;) {
    const slots = { text, agent, context: agent && `agent: ${agent}` };
    slots.question = agent && `Agent: ${lastCharacters(agent, 120)}\n`;
    slots.digits = digitsAtEnd(text) < 2 ? "" : ` #${digitsAtEnd(text)}`;
    ids = encode(settings.prompt.replace(/\{(text|agent|context|question|digits)\}/g, (_, slot) => slots[slot]));
    const excess = ids.length - (settings.max_tokens - 1);
    if (excess <= 0) break;
    if (agent) agent = shorten(agent, excess);
    else text = shorten(text, excess);
  }
  const withSpecial = tokenizer.encode("a", { add_special_tokens: true }).ids;
  const start = withSpecial.slice(0, withSpecial.indexOf(encode("a")[0]));
  return start.every((token, index) => ids[index] === token) ? ids : [...start, ...ids];
}

function crc32(string) {
  let crc = ~0;
  for (const byte of Buffer.from(string)) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0;
}

export function wordFeatures(normalized) {
  const real = words(normalized);
  const padded = ["", "", "", ...real];
  return [
    ...[1, 2, 3].map((count) => ["last", ...padded.slice(-count)]),
    ["before", padded.at(-2)],
    ["first", real[0]],
    ["length", real.length.toString(2).length],
  ].map((parts) => crc32(parts.join(" ")));
}

export function endsSentence(raw) {
  const end = lastCharacters(raw, 16).replace(/[\p{White_Space}\p{Pe}\p{Pf}"']+$/u, "");
  return /(?<!\.\p{White_Space}?)\p{Sentence_Terminal}$/u.test(end);
}
