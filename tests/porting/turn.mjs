// The guide's sections from "Timing" to "A whole turn".

import { sum } from "./audio.mjs";
import { sigmoid } from "./models.mjs";
import { normalize } from "./text.mjs";

export function timingFeatures(speech) {
  const joined = [];
  for (const [start, end] of speech) {
    if (joined.length && start - joined.at(-1)[1] < 100) joined.at(-1)[1] = end;
    else joined.push([start, end]);
  }
  const lengths = joined.map(([start, end]) => end - start);
  const gaps = joined.slice(1).map(([start], index) => start - joined[index][1]);
  return {
    last_stretch: Math.log1p(lengths.at(-1) / 100),
    speech_so_far: Math.log1p(sum(lengths) / 100),
    gaps_so_far: Math.log1p(gaps.length),
    longest_gap: Math.log1p(Math.max(0, ...gaps) / 100),
  };
}

const modeFor = (card, inputs) => card.fallbacks[inputs] ?? card;

export function combine({ card, members }, inputs, answers, timing) {
  const names = members.filter(({ input }) => inputs.includes(input)).map(({ name }) => name);
  if (!names.every((name) => name in answers)) return null;
  const { combiner } = modeFor(card, inputs);
  if (!combiner) return answers[names[0]] ?? null;
  const logOdds = (p) => Math.max(-7, Math.min(7, Math.log(p / (1 - p))));
  const terms = Object.entries(combiner.weights).map(([name, weight]) => weight * (timing[name] ?? logOdds(answers[name])));
  return sigmoid(combiner.bias + sum(terms));
}

export function policyFor(card, inputs, language) {
  const mode = modeFor(card, inputs);
  return mode.policy_by_language[language] ?? mode.policy;
}

const roundHalfToEven = (x) => (x % 1 === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));

export function waitMs({ threshold, delay_ms, timeout_ms, waits = [] }, probability) {
  if (probability > threshold) return delay_ms;
  const below = waits.findLastIndex(([point]) => point <= probability);
  if (below < 0) return null;
  const [[low, longer], [high, shorter] = [Infinity, longer]] = waits.slice(below);
  const wait = Math.max(delay_ms, roundHalfToEven(longer + ((shorter - longer) * (probability - low)) / (high - low)));
  return wait < timeout_ms ? wait : null;
}

export class Turn {
  // `samples` is the turn's audio, or null. `ask(member, given, t)` returns the member's answer.
  constructor(detector, { samples, context, language }, ask) {
    Object.assign(this, { detector, samples, context, language, ask, speech: [], speaking: false, hasText: false });
    this.states = detector.members.map((member) => ({ member, dueMs: Infinity, askedMs: -Infinity }));
  }

  // Returns the reason for which the turn ends at `t`, or null. `text` is one that has just arrived, if any.
  async step(t, speaking, text) {
    if (speaking !== this.speaking) this.changeSpeech(t, speaking);
    if (text && normalize(text)) this.changeText(t, text);
    for (const state of this.states.filter(({ dueMs }) => dueMs <= t)) {
      const given = state.reading ?? state.member.window(this.samples, this.speech);
      Object.assign(state, { answer: await this.ask(state.member, given, t), askedMs: t, dueMs: Infinity });
    }
    return speaking || !this.speech.length ? null : this.decide(t);
  }

  statesOf(input) {
    return input === "audio" && !this.samples ? [] : this.states.filter(({ member }) => member.input === input);
  }

  changeSpeech(t, speaking) {
    this.speaking = speaking;
    if (speaking) this.speech.push([t, t]);
    else this.speech.at(-1)[1] = t;
    for (const state of this.statesOf("audio")) {
      Object.assign(state, { answer: undefined, dueMs: speaking ? Infinity : t + state.member.afterMs });
    }
  }

  changeText(t, text) {
    const pollMs = this.detector.card.conditions.poll_ms;
    this.hasText = true;
    for (const state of this.statesOf("text")) {
      const reading = state.member.read(text, this.context);
      if (JSON.stringify(reading) === JSON.stringify(state.reading)) continue;
      const dueMs = pollMs ? Math.ceil(Math.max(t, state.askedMs + 1) / pollMs) * pollMs : t;
      Object.assign(state, { reading, answer: undefined, dueMs: Math.min(state.dueMs, dueMs) });
    }
  }

  decide(t) {
    const { card } = this.detector;
    const reads = this.hasText && this.statesOf("text").length;
    const inputs = !this.statesOf("audio").length ? "text" : reads ? "text,audio" : "audio";
    const counting = this.states.filter(
      ({ member, answer, askedMs }) => answer !== undefined && t >= askedMs + (card.conditions.model_ms[member.name] ?? 0),
    );
    const answers = Object.fromEntries(counting.map(({ member, answer }) => [member.name, answer]));
    const probability = combine(this.detector, inputs, answers, timingFeatures(this.speech));
    const policy = policyFor(card, inputs, this.language);
    const [wait, silenceMs] = [probability === null ? null : waitMs(policy, probability), t - this.speech.at(-1)[1]];
    if (wait !== null && silenceMs >= wait) return "detector";
    return silenceMs >= policy.timeout_ms ? "timeout" : null;
  }
}
