// Check this implementation against an export's test vectors: node check.mjs path/to/export
// It prints the largest difference for each stage, and stops at the first that is too large.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { logMel } from "./audio.mjs";
import { loadDetector, readJson } from "./models.mjs";
import { normalize, words } from "./text.mjs";
import { Turn, combine, policyFor, timingFeatures, waitMs } from "./turn.mjs";

const [FRAME, FRAME_MS, LONGEST_TURN_MS] = [512, 32, 60_000];
const folder = process.argv[2];
const detector = await loadDetector(folder);
const vectors = readJson(folder, "test-vectors", "vectors.json");
const { tolerances } = vectors;
const differences = {};

const readBytes = (name) => Uint8Array.from(readFileSync(join(folder, "test-vectors", name))).buffer;
const readFloats = (name) => new Float32Array(readBytes(name));
const readRecording = (name) =>
  Float32Array.from(new Int16Array(readBytes(vectors.recordings[name].file), 44), (sample) => sample / 32768);

function same(stage, ours, expected) {
  assert.deepEqual(ours, expected, `${stage}: ${JSON.stringify(ours)} is not ${JSON.stringify(expected)}`);
  differences[stage] ??= 0;
}

function close(stage, ours, expected, tolerance) {
  same(stage, ours.length, expected.length);
  const largest = ours.reduce((most, value, index) => Math.max(most, Math.abs(value - expected[index])), 0);
  assert.ok(largest <= tolerance, `${stage}: a difference of ${largest}`);
  differences[stage] = Math.max(differences[stage], largest);
}

for (const { text, ...expected } of vectors.text) {
  const normalized = normalize(text);
  same("text", { normalized, with_punctuation: normalize(text, true), words: words(normalized) }, expected);
}

for (const [name, expected] of Object.entries(vectors.recordings)) {
  const [samples, judge, frames] = [readRecording(name), detector.startVad(), []];
  for (let start = 0; start < samples.length; start += FRAME) frames.push(await judge(samples.slice(start, start + FRAME)));
  close("vad", frames.map((frame) => frame.probability), expected.vad, tolerances.vad);
  same("vad", frames.map((frame) => frame.speaking), expected.speaking);
}

for (const { recording, samples, bands, log_mel } of vectors.log_mel) {
  close("log_mel", logMel(readRecording(recording).slice(0, samples), bands), readFloats(log_mel), tolerances.log_mel);
}

for (const member of detector.members) {
  const { cases, tolerance } = vectors.members[member.name];
  for (const each of cases) {
    const given = member.read?.(each.text, each.context) ?? member.window(readRecording(each.recording), each.speech);
    if (member.window) close(`${member.name} window`, given, readFloats(each.window), tolerances.samples);
    if (member.tokens) same(`${member.name} tokens`, member.tokens(given), each.tokens);
    if (member.features) same(`${member.name} features`, member.features(given), each.features);
    close(`${member.name} answer`, [await member.answer(given)], [each.probability], tolerance);
  }
}

for (const { speech, timing } of vectors.timing) {
  const ours = timingFeatures(speech);
  for (const name in ours) close("timing", [ours[name]], [timing[name]], tolerances.arithmetic);
}

for (const { inputs, answers, timing, probability } of vectors.combiner) {
  close("combiner", [combine(detector, inputs, answers, timing) ?? -1], [probability ?? -1], tolerances.arithmetic);
}

for (const { inputs, language, probability, wait_ms } of vectors.policy) {
  same("policy", waitMs(policyFor(detector.card, inputs, language), probability), wait_ms);
}

async function play({ recording, has_audio, context, language, partials }, ask) {
  const samples = new Float32Array((LONGEST_TURN_MS / FRAME_MS) * FRAME);
  samples.set(readRecording(recording));
  const turn = new Turn(detector, { samples: has_audio ? samples : null, context, language }, ask);
  const [judge, arrivals] = [detector.startVad(), new Map(partials.map(({ time_ms, text }) => [time_ms, text]))];
  for (let frame = 0; frame < LONGEST_TURN_MS / FRAME_MS; frame++) {
    const startMs = frame * FRAME_MS;
    const speaking = has_audio
      ? (await judge(samples.slice(frame * FRAME, (frame + 1) * FRAME))).speaking
      : (vectors.recordings[recording].speaking[frame] ?? false);
    for (let t = startMs; t < startMs + FRAME_MS; t += has_audio ? 1 : FRAME_MS) {
      const reason = await turn.step(t, speaking, arrivals.get(t));
      if (reason) return [has_audio ? startMs + FRAME_MS : t, reason];
    }
  }
}

for (const turn of vectors.turns) {
  const unasked = new Set(turn.answers);
  const end = await play(turn, async (member, given, t) => {
    const listed = turn.answers.find((answer) => answer.member === member.name && answer.time_ms === t);
    assert.ok(unasked.delete(listed), `turns: ${member.name} should not be asked at ${t} ms`);
    const { tolerance } = vectors.members[member.name];
    close(`${member.name} answer`, [await member.answer(given)], [listed.probability], tolerance);
    return listed.probability;
  });
  same("turns", [end, [...unasked]], [[turn.end_ms, turn.reason], []]);
}

console.log(JSON.stringify(differences, null, 1));
