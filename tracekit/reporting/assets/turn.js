// Draws the open turn from outcomes that Python worked out. Users' text enters the page only as text nodes.
"use strict";

const $ = (id) => document.getElementById(id);
const seconds = (ms) => `${(ms / 1000).toFixed(2)} s`;
const chance = (probability) => probability?.toFixed(3) ?? "–";
const sounds = JSON.parse($("sounds").textContent);

let data, detector, policy;
let current; // The open turn, as a row of the list: the turn, and how the policy ended it.
let lengthMs, events;

function element(tag, attributes, ...children) {
  const isDrawn = tag === "svg" || tag === "path";
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const marked = (stretches) => stretches.map((text, n) => (n % 2 ? element("mark", {}, text) : text));
const valuesAt = (track, ms) => track?.findLast(([from]) => from <= ms)?.slice(1) ?? [];
const partialsOf = (index) => data.partials[detector.view][index];
const textTrack = () => (detector.ungated_track ?? detector.track)?.[current.index];

// A cut-off is a failure, whatever partial the detector fired on.
const kindOf = (row) => (row.lostMs ? "failed" : row.outcome);
function badge(row) {
  const waited = row.latencyMs === null ? "" : `, waited ${seconds(row.latencyMs)}`;
  return element("span", { class: `badge ${kindOf(row)}` }, row.lostMs ? `cut off, lost ${seconds(row.lostMs)}` : row.outcome + waited);
}

function story({ outcome, endedMs, latencyMs, lostMs }) {
  if (endedMs === null) return "The detector never fired.";
  const what = `${outcome === "missed" ? "The timeout ended the turn" : "The detector fired"} at ${seconds(endedMs)}`;
  if (lostMs) return `${what} and cut the speaker off. ${seconds(lostMs)} of speech were still to come.`;
  return latencyMs === null ? `${what}.` : `${what}, ${seconds(latencyMs)} after the end of speech.`;
}

function drawTurn() {
  const { index, turn, endedMs } = current;
  lengthMs = $("seek").max = Math.max(turn.length_ms, endedMs + data.margin_ms);
  $("silent").hidden = index in sounds;
  $("turn-id").textContent = turn.id;
  $("turn-badge").replaceChildren(badge(current));
  $("turn-facts").replaceChildren(...[turn.speaker, turn.language].filter(Boolean).flatMap((fact) => [" · ", element("bdi", {}, fact)]).slice(1));
  $("story").textContent = story(current);
  const language = { dir: "auto", lang: ($("caption").lang = turn.language ?? "") };
  const texts = [...turn.context, ["final", turn.final], ["reference", turn.reference]].filter(([, text]) => text !== null);
  $("texts").replaceChildren(...texts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", language, text)]));
  const ending = (current.outcome === "missed" ? "timeout" : "fires") + (current.lostMs ? ", cuts off" : "");
  const partials = partialsOf(index).map(([ms, stretches]) => ({ ms: ms + detector.asr_latency_ms, stretches }));
  drawTimeline(partials, ending);
  listSilences();
  listEvents(partials, language, ending);
  showTime(endedMs ?? lengthMs);
}

function drawTimeline(partials, ending) {
  const { index, turn, endedMs } = current;
  const x = (ms) => (100 * ms) / lengthMs;
  const box = (name, from, to, label = "") =>
    element("div", { class: name + (x(from) > 60 ? " late" : ""), style: `left:${x(from)}%;width:${x(to - from)}%` }, element("span", {}, label));
  const shape = (name, d) =>
    element("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true }, element("path", { class: name, d }));
  const sound = sounds[index];
  const edge = (side) => sound.peaks.map((peak, n) => `${x((sound.length_ms * (n + 0.5)) / sound.peaks.length)},${50 + side * (0.5 + peak / 2)}`);
  const spans = turn.speech ?? [];
  const lost = !current.lostMs ? [] : (turn.speech ?? [[0, turn.speech_end_ms]]).filter(([, to]) => to > endedMs);
  $("speech").hidden = !sound && turn.speech_end_ms === null;
  $("speech").replaceChildren(
    ...spans.map(([from, to]) => box("spoken", from, to)),
    ...lost.map(([from, to]) => box("lost", Math.max(from, endedMs), to)),
    ...turn.pauses.map(([from, to]) => box("pause", from, to, seconds(to - from))),
    sound ? shape("wave", `M${[...edge(1), ...edge(-1).reverse()].join(" ")}Z`) : "");

  // Some detectors never leave the bottom of the scale, so it ends just above what there is to see.
  const track = (policy.mode === "ungated" ? textTrack() : detector.track?.[index]) ?? [];
  const highest = track.reduce((most, [, probability]) => Math.max(most, probability), policy.threshold ?? 0) || 1;
  const top = [0.001, 0.01, 0.1, 0.25, 0.5].find((limit) => highest * 1.25 <= limit) ?? 1;
  const steps = track.map(([ms, probability]) => `H${Math.min(x(ms), 100)}V${100 - (100 * probability) / top}`);
  $("probability").classList.toggle("empty", !track.length);
  $("probability").replaceChildren(
    track.length ? shape("curve", `M0,100${steps.join("")}H100V100`) : "",
    element("div", { class: "name" }, track.length ? `probability, 0 to ${top}` : ""),
    policy.threshold === null ? "" : element("div", { class: "threshold", style: `bottom:${(100 * policy.threshold) / top}%` }),
    ...partials.map(({ ms }) => box("emitted", ms, ms)));
  for (const key of $("legend").children) key.hidden = !$("timeline").querySelector(`.${key.dataset.explains}`);

  const tickMs = 1000 * ([1, 2, 5, 10, 30, 60].find((s) => lengthMs / s <= 9000) ?? 300 * Math.ceil(lengthMs / 2.7e6));
  const ticks = Array.from({ length: Math.ceil((0.97 * lengthMs) / tickMs) }, (_, n) => n * tickMs);
  $("marks").replaceChildren(
    ...ticks.map((ms) => element("div", { class: "tick", style: `left:${x(ms)}%` }, ms ? `${ms / 1000} s` : "0")),
    turn.speech_end_ms === null ? "" : box("end", turn.speech_end_ms, turn.speech_end_ms, "end of speech"),
    endedMs === null ? "" : box(`fire ${kindOf(current)}`, endedMs, endedMs, ending));
}

// For each silence up to the one that ended the turn: the last answers in it, and the wait that they led to.
function listSilences() {
  const { index, turn, endedMs } = current;
  const stoppedMs = turn.speech?.findLast(([, to]) => to <= endedMs)?.[1];
  $("silences").hidden = policy.mode === "ungated" || stoppedMs === undefined;
  if ($("silences").hidden) return;
  const names = [...detector.members, ...(detector.track ? [detector.members.length ? "combined" : "probability"] : [])];
  const row = (attributes, silence, atMs, wait) => {
    const answers = [...valuesAt(detector.answers?.[index], atMs), valuesAt(detector.track?.[index], atMs)[0]];
    return element("tr", attributes, element("th", { scope: "row" }, silence), ...[...names.map((_, n) => chance(answers[n])), wait].map((text) => element("td", {}, text)));
  };
  const pause = (from, to) => `${seconds(to - from)} pause`;
  const waitedOut = turn.pauses.filter(([, to]) => to <= endedMs).map(([from, to], n) => {
    const waitMs = policy.pause_waits_ms?.[turn.firstPause + n];
    return row({}, pause(from, to), to - 1, waitMs === undefined ? "outlasts it" : seconds(waitMs));
  });
  const last = current.lostMs ? pause(stoppedMs, turn.speech.find(([from]) => from > stoppedMs)[0]) : "end of speech";
  $("silences").querySelector("thead tr").replaceChildren(...["Silence", ...names, "wait"].map((name) => element("th", { scope: "col" }, name)));
  $("silences").querySelector("tbody").replaceChildren(...waitedOut, row({ class: kindOf(current) }, last, endedMs, seconds(endedMs - stoppedMs)));
}

function listEvents(partials, language, ending) {
  const { turn, endedMs } = current;
  const askedAt = (ms) => (detector.poll_ms ? Math.ceil(ms / detector.poll_ms) * detector.poll_ms : ms);
  events = [
    ...partials.map((partial) => ({ ...partial, kind: current.lostMs && partial.ms > endedMs ? "partial failed" : "partial" })),
    ...turn.pauses.map(([from, to]) => ({ ms: from, note: `pause of ${seconds(to - from)}`, kind: "muted" })),
    { ms: turn.speech_end_ms, note: "end of speech", kind: "muted" },
    { ms: endedMs, note: `▲ ${ending}`, kind: `note ${kindOf(current)}` },
  ].filter(({ ms }) => ms !== null).sort((a, b) => a.ms - b.ms);
  for (const event of events) {
    event.row = element("div", { class: event.kind },
      element("span", {}, seconds(event.ms)),
      event.stretches ? element("span", language, ...marked(event.stretches)) : element("span", { dir: "ltr" }, event.note),
      element("span", {}, (event.stretches && valuesAt(textTrack(), askedAt(event.ms))[0]?.toFixed(3)) ?? ""));
    event.row.onclick = () => seek(event.ms);
  }
  $("events").replaceChildren(...events.map(({ row }) => row));
}
