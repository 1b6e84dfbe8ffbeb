// The VAD and each kind of member, under ONNX Runtime.
//
// A text member has `read(raw, context)`, and an audio member has `afterMs` and `window(samples, speech)`.
// `answer` takes what those return.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import { InferenceSession, Tensor } from "onnxruntime-node";
import { headWindow, logMel, padLeft, smartTurnWindow, sum } from "./audio.mjs";
import { agentLine, endsSentence, normalize, promptTokens, wordFeatures, words } from "./text.mjs";

export const sigmoid = (x) => 1 / (1 + Math.exp(-x));
export const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
const open = (...path) => InferenceSession.create(join(...path), { intraOpNumThreads: 1 });
const floats = (values, shape) => new Tensor("float32", Float32Array.from(values), shape);
const integers = (values) => new Tensor("int64", BigInt64Array.from(values, BigInt), [values.length]);
const inputShape = (session, name) => session.inputMetadata.find((input) => input.name === name)?.shape;

// Returns a function that starts a turn. That returns a function that judges the turn's next frame.
export async function loadVad(folder) {
  const session = await open(folder, "silero", "silero_vad_v6.onnx");
  return () => {
    let [before, speaking] = [new Float32Array(64), false];
    let [h, c] = [0, 1].map(() => floats(new Float32Array(128), [1, 1, 128]));
    return async (frame) => {
      const output = await session.run({ input: floats([...before, ...frame], [1, 576]), h, c });
      const [probability] = output.speech_probs.data;
      [before, h, c, speaking] = [frame.slice(-64), output.hn, output.cn, probability >= (speaking ? 0.35 : 0.5)];
      return { probability, speaking };
    };
  };
}

// The keys and values of the first `count` tokens.
function firstEntries(present, shape, count) {
  const [parts, heads, , width] = shape;
  const kept = new Float32Array(parts * heads * count * width);
  for (let row = 0; count && row < parts * heads; row++) {
    const start = row * present.dims[2] * width;
    kept.set(present.data.subarray(start, start + count * width), row * count * width);
  }
  return new Tensor("float32", kept, [parts, heads, count, width]);
}

async function languageModel(folder, settings) {
  const session = await open(folder, "model.onnx");
  const vocabulary = readJson(folder, "tokenizer.json");
  const tokenizer = new Tokenizer(vocabulary, readJson(folder, "tokenizer_config.json"));
  const specialTokens = vocabulary.added_tokens.filter((token) => token.special).map((token) => token.content);
  const [[fixedLength], pastShape] = [inputShape(session, "tokens"), inputShape(session, "past")];
  const tokens = ([text, agent]) => promptTokens(tokenizer, specialTokens, settings, text, agent);
  let earlier = { prompt: [] };

  function inputs(prompt) {
    const n = prompt.length;
    if (!pastShape) {
      const padding = Array(typeof fixedLength === "number" ? fixedLength - n : 0).fill(0);
      return { tokens: integers([...prompt, ...padding]), columns: integers([n - 1]) };
    }
    let p = 0;
    while (p < n - 1 && prompt[p] === earlier.prompt[p]) p++;
    const positions = [...prompt.keys()].slice(p);
    const mask = positions.flatMap((row) => prompt.map((_, column) => (column <= row ? 0 : -1e9)));
    return {
      tokens: integers(prompt.slice(p)),
      columns: integers([n - p - 1]),
      positions: integers(positions),
      mask: floats(mask, [mask.length]),
      past: firstEntries(earlier.present, pastShape, p),
    };
  }

  return {
    read: (raw, context) => [normalize(raw, settings.keep_punctuation), agentLine(context, settings.prompt)],
    tokens,
    async answer(reading) {
      const prompt = tokens(reading);
      const output = await session.run(inputs(prompt));
      earlier = { prompt, present: output.present };
      return sigmoid(output.log_odds.data[0]);
    },
  };
}

function lastWords(folder) {
  const { weights, bias } = readJson(folder, "weights.json");
  const answer = (text) => sigmoid(bias + sum(wordFeatures(text).map((feature) => weights[feature] ?? 0)));
  return { read: (raw) => normalize(raw), features: wordFeatures, answer };
}

async function audioHead(folder) {
  const [session, { weights, bias }] = [await open(folder, "encoder.onnx"), readJson(folder, "head.json")];
  const shape = inputShape(session, "log_mel");
  async function answer(window) {
    const { features } = await session.run({ log_mel: floats(logMel(padLeft(window, 48000), shape[0]), shape) });
    return sigmoid(bias + sum(weights.map((weight, index) => weight * features.data[index])));
  }
  return { afterMs: 128, window: headWindow, answer };
}

async function smartTurn(folder) {
  const session = await open(folder, "smart-turn-v3.2-cpu.onnx");
  async function answer(window) {
    const output = await session.run({ input_features: floats(logMel(window, 80), [1, 80, 800]) });
    return output[session.outputNames[0]].data[0];
  }
  return { afterMs: 200, window: smartTurnWindow, answer };
}

const KINDS = {
  "language-model": languageModel,
  "last-words": lastWords,
  "word-count": () => ({ read: (raw) => normalize(raw), answer: (text) => Math.min(1, words(text).length / 25) }),
  punctuation: () => ({ read: (raw) => raw, answer: (raw) => Number(endsSentence(raw)) }),
  "audio-head": audioHead,
  "smart-turn": smartTurn,
};

export async function loadDetector(folder) {
  const card = readJson(folder, "tracekit.json");
  if (card.format_version !== 2) throw new Error(`Format version ${card.format_version} is not known.`);
  const members = [];
  for (const entry of card.members) {
    const model = await KINDS[entry.kind](join(folder, entry.folder), entry.folder === "." ? card : entry);
    members.push({ ...model, name: entry.name, input: model.window ? "audio" : "text" });
  }
  return { card, members, startVad: await loadVad(folder) };
}
