// Shows outcomes that Python worked out. Users' text enters the page only as text nodes.
"use strict";

const ROWS_AT_ONCE = 100;
const $ = (id) => document.getElementById(id);
const checked = (name) => document.querySelector(`[name=${name}]:checked`).value;
const seconds = (ms) => `${(ms / 1000).toFixed(2)} s`;
const folded = (text) => text.normalize("NFKC").toLowerCase();
const sounds = JSON.parse($("sounds").textContent);
const audio = $("audio");

let data, policy;
let found = []; // The turns that pass the filters, worst first.
let current, lengthMs, events; // The open turn.
let picked; // The last turn that the reader chose or played.
let nowMs = 0;
let frame = null; // While playing.

function element(tag, attributes, ...children) {
  const isDrawn = tag === "svg" || tag === "path";
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const outcome = (index) => data.outcomes[policy.outcome[index]];
const isInterrupted = (index) => policy.latency_ms[index] < 0;
const badges = (index) =>
  [outcome(index), ...(isInterrupted(index) ? ["interrupted"] : [])].map((name) =>
    element("span", { class: `badge ${name}` }, name));
const marked = (stretches) => stretches.map((text, n) => (n % 2 ? element("mark", {}, text) : text));

// The list

function choosePolicy() {
  const chosen = Number(checked("policy"));
  policy = data.policies[chosen];
  data.policies.forEach((_, n) => {
    $(`policy-${n}`).hidden = n !== chosen;
    $(`ring-${n}`)?.classList.toggle("chosen", n === chosen);
  });
  for (const input of document.getElementsByName("filter")) {
    const atLeast = policy.counts[`${input.value}_at_least`];
    const count = (atLeast ?? policy.counts[input.value] ?? policy.order.length).toLocaleString("en");
    input.nextElementSibling.textContent = atLeast === undefined ? count : `≥${count}`;
  }
  filterTurns();
}

function searchable(turn) {
  const partials = () => turn.partials.map(([, , stretches]) => stretches.join(""));
  return (turn.searchable ??= folded([turn.id, turn.speaker, turn.final, turn.reference, ...partials()].join("\n")));
}

function filterTurns() {
  const wanted = checked("filter");
  const query = folded($("search").value.trim());
  const needsSound = $("audible").checked;
  found = policy.order.filter((index) =>
    (wanted === "all" || (wanted === "interrupted" ? isInterrupted(index) : outcome(index) === wanted)) &&
    (!needsSound || index in sounds) &&
    (!query || searchable(data.turns[index]).includes(query)));
  $("found").textContent = `${found.length.toLocaleString("en")} of ${policy.order.length.toLocaleString("en")} turns`;
  $("list").replaceChildren();
  $("list").scrollTop = 0;
  listMore();
  // A picked turn stays open, so that policies can be compared on it.
  const place = Math.max(0, found.indexOf(picked));
  if (place >= ROWS_AT_ONCE) listMore(place);
  openTurn(found[place]);
}

function listMore(place = 0) {
  const shown = $("list").children.length;
  for (const index of found.slice(shown, Math.max(shown, place) + ROWS_AT_ONCE)) {
    const turn = data.turns[index];
    const row = element("div", { id: `row-${index}`, role: "option", "aria-selected": false },
      element("p", { dir: "auto", lang: turn.language ?? "" }, turn.final || "(no words)"),
      element("p", {}, element("bdi", { class: "muted" }, turn.id), ...badges(index)));
    row.onclick = () => openTurn((picked = index));
    $("list").append(row);
  }
}

function moveInList(event) {
  if (event.key === " " || event.key === "Enter") togglePlay();
  else {
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -Infinity }[event.key];
    if (!step) return;
    const place = Math.max(0, Math.min(found.indexOf(current) + step, found.length - 1));
    if (place >= $("list").children.length) listMore();
    openTurn((picked = found[place]));
  }
  event.preventDefault();
}

// Unlike scrollIntoView, this never moves the page.
function reveal(row) {
  const box = row.parentElement;
  box.scrollTop = Math.min(row.offsetTop, Math.max(box.scrollTop, row.offsetTop + row.offsetHeight - box.clientHeight));
}

// One turn

function story() {
  const [endedMs, latencyMs] = [policy.time_ms[current], policy.latency_ms[current]];
  if (endedMs === null) return "The detector never fired.";
  const what = outcome(current) === "missed" ? "The timeout ended the turn" : "The detector fired";
  if (latencyMs === null) return `${what} at ${seconds(endedMs)}.`;
  return `${what} at ${seconds(endedMs)}, ${seconds(Math.abs(latencyMs))} ${latencyMs < 0 ? "before" : "after"} the end of speech.`;
}

function openTurn(index) {
  pause();
  $("list").querySelector("[aria-selected=true]")?.setAttribute("aria-selected", false);
  current = index;
  $("turn").hidden = index === undefined;
  if (index === undefined) return $("list").removeAttribute("aria-activedescendant");
  $(`row-${index}`).setAttribute("aria-selected", true);
  $("list").setAttribute("aria-activedescendant", `row-${index}`);
  reveal($(`row-${index}`));

  const [turn, sound, endedMs] = [data.turns[index], sounds[index], policy.time_ms[index]];
  lengthMs = $("seek").max = Math.max(turn.length_ms, endedMs + data.margin_ms);
  if (sound) audio.src = `data:audio/mpeg;base64,${sound.mp3}`;
  $("silent").hidden = Boolean(sound);
  $("turn-id").textContent = turn.id;
  $("turn-badges").replaceChildren(...badges(index));
  $("turn-facts").replaceChildren(...[turn.speaker, turn.language].filter(Boolean).flatMap((fact) => [" · ", element("bdi", {}, fact)]).slice(1));
  $("story").textContent = story();
  const language = { dir: "auto", lang: ($("caption").lang = turn.language ?? "") };
  const texts = [...turn.context, ["final", turn.final], ["reference", turn.reference]].filter(([, text]) => text !== null);
  $("texts").replaceChildren(...texts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", language, text)]));
  const cause = outcome(index) === "missed" ? "timeout" : "fires";
  const ending = isInterrupted(index) ? { text: `${cause}, cuts off`, kind: "cut" } : { text: cause, kind: outcome(index) };
  drawTimeline(turn, sound, endedMs, ending);
  listEvents(turn, language, endedMs, ending);
  showTime(endedMs ?? lengthMs);
}

function drawTimeline(turn, sound, endedMs, ending) {
  const x = (ms) => (100 * ms) / lengthMs;
  const box = (name, from, to, label = "") =>
    element("div", { class: name + (x(from) > 75 ? " late" : ""), style: `left:${x(from)}%;width:${x(to - from)}%` }, element("span", {}, label));
  const shape = (name, d) =>
    element("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true }, element("path", { class: name, d }));
  const peaks = sound?.peaks ?? [];
  const edge = (side) => peaks.map((peak, n) => `${x((sound.length_ms * (n + 0.5)) / peaks.length)},${50 + side * (0.5 + peak / 2)}`);
  $("speech").hidden = !sound && !turn.speech;
  $("speech").replaceChildren(
    ...(turn.speech ?? []).map(([from, to]) => box("spoken", from, to, sound || x(to - from) < 14 ? "" : "\u00a0speech")),
    ...turn.pauses.map(([from, to]) => box("pause", from, to, seconds(to - from))),
    sound ? shape("wave", `M${[...edge(1), ...edge(-1).reverse()].join(" ")}Z`) : "");

  // Some detectors never leave the bottom of the scale, so it ends just above what there is to see.
  const track = (policy.mode === "ungated" && turn.ungated_track) || turn.track;
  const highest = track.reduce((most, [, probability]) => Math.max(most, probability), policy.threshold ?? 0) || 1;
  const top = [0.001, 0.01, 0.1, 0.25, 0.5].find((limit) => highest * 1.25 <= limit) ?? 1;
  const steps = track.map(([ms, probability]) => `H${Math.min(x(ms), 100)}V${100 - (100 * probability) / top}`);
  $("probability").replaceChildren(
    shape("curve", `M0,100${steps.join("")}H100V100`),
    element("div", { class: "name" }, track.length ? `probability, 0 to ${top}` : "no probability"),
    policy.threshold === null ? "" : element("div", { class: "threshold", style: `bottom:${(100 * policy.threshold) / top}%` }),
    ...turn.partials.map(([ms]) => box("emitted", ms, ms)));

  const tickMs = 1000 * ([1, 2, 5, 10, 30, 60].find((s) => lengthMs / s <= 9000) ?? 300 * Math.ceil(lengthMs / 2.7e6));
  const ticks = Array.from({ length: Math.ceil((0.97 * lengthMs) / tickMs) }, (_, n) => n * tickMs);
  $("marks").replaceChildren(
    ...ticks.map((ms) => element("div", { class: "tick", style: `left:${x(ms)}%` }, ms ? `${ms / 1000} s` : "0")),
    isInterrupted(current) ? box("lost", endedMs, turn.speech_end_ms) : "",
    turn.speech_end_ms === null ? "" : box("end", turn.speech_end_ms, turn.speech_end_ms, "end of speech"),
    endedMs === null ? "" : box(`fire ${ending.kind}`, endedMs, endedMs, ending.text));
}

function listEvents(turn, language, endedMs, ending) {
  events = [
    ...turn.partials.map(([ms, probability, stretches]) => ({ ms, probability, stretches })),
    ...turn.pauses.map(([from, to]) => ({ ms: from, note: `pause of ${seconds(to - from)}`, kind: "muted" })),
    { ms: turn.speech_end_ms, note: "end of speech", kind: "muted" },
    { ms: endedMs, note: `▲ ${ending.text}`, kind: `note ${ending.kind}` },
  ].filter(({ ms }) => ms !== null).sort((a, b) => a.ms - b.ms);
  for (const event of events) {
    event.row = element("div", { class: event.kind ?? "partial" },
      element("span", {}, seconds(event.ms)),
      event.stretches ? element("span", language, ...marked(event.stretches)) : element("span", { dir: "ltr" }, event.note),
      element("span", {}, event.probability?.toFixed(3) ?? ""));
    event.row.onclick = () => seek(event.ms);
  }
  $("events").replaceChildren(...events.map(({ row }) => row));
}

// Playing

function showTime(ms) {
  nowMs = $("seek").value = ms;
  $("cursor").style.left = `${(100 * ms) / lengthMs}%`;
  $("seek").setAttribute("aria-valuetext", ($("clock").textContent = seconds(ms)));
  const past = events.filter((event) => event.ms <= ms);
  const newest = past.findLast((event) => event.stretches);
  for (const event of events) {
    event.row.classList.toggle("ahead", event.ms > ms);
    event.row.classList.toggle("now", event === newest);
  }
  $("caption").replaceChildren(...marked(newest?.stretches ?? []));
  if (events.length) reveal(events[Math.min(past.length + 1, events.length - 1)].row);
  if (newest) reveal(newest.row);
}

function seek(ms) {
  pause();
  showTime(ms);
}

function pause(label = "Play") {
  cancelAnimationFrame(frame);
  frame = null;
  audio.pause();
  $("play").textContent = label;
}

function togglePlay() {
  if (frame !== null || current === undefined) return pause();
  picked = current;
  const endedMs = policy.time_ms[current];
  // A turn opens with the cursor where it was ended, and Play then starts from the top.
  const startMs = nowMs >= lengthMs || (nowMs === endedMs && $("play").textContent === "Play") ? 0 : nowMs;
  if (startMs < sounds[current]?.length_ms) {
    audio.currentTime = startMs / 1000;
    audio.play().catch(() => audio.pause()); // Without sound, the cursor still moves.
  }
  $("play").textContent = "Pause";
  showTime(startMs);
  let before = performance.now();
  frame = requestAnimationFrame(function advance() {
    const time = performance.now();
    const ms = audio.paused ? nowMs + time - before : audio.currentTime * 1000;
    const stopMs = $("stop").checked && endedMs > nowMs ? endedMs : lengthMs;
    before = time;
    showTime(Math.min(ms, stopMs));
    if (ms < stopMs) frame = requestAnimationFrame(advance);
    else pause(stopMs < lengthMs && isInterrupted(current) ? "Play the rest" : "Play");
  });
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  const isCopied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  button.textContent = isCopied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

(async () => {
  const text = $("data").textContent;
  data = text.startsWith("{") ? JSON.parse(text) : await unpack(text);
  document.querySelector(".choices").onchange = choosePolicy;
  document.querySelector(".tools").oninput = () => {
    picked = undefined;
    filterTurns();
  };
  for (const button of document.querySelectorAll(".copy")) button.onclick = () => copy(button);
  $("list").onkeydown = moveInList;
  $("list").onscroll = ({ target }) => target.scrollTop + 2 * target.clientHeight > target.scrollHeight && listMore();
  $("play").onclick = togglePlay;
  $("seek").oninput = ({ target }) => seek(Number(target.value));
  $("seek").onkeydown = (event) => {
    const step = { ArrowRight: 100, ArrowLeft: -100 }[event.key];
    if (step) seek(Math.max(0, Math.min(nowMs + step, lengthMs)));
    else if (event.key === " ") togglePlay();
    else return;
    event.preventDefault();
  };
  choosePolicy();
})();
