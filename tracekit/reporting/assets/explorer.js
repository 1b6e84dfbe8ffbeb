// Chooses what is shown. The whole view is kept in the address, as in #detector=NAME&turn=ID.

const ROWS_AT_ONCE = 100;
const FILTERS = {
  all: () => true,
  "cut-off": (row) => row.lostMs,
  early: (row) => row.outcome === "early",
  missed: (row) => row.outcome === "missed",
  right: (row) => kindOf(row) === "right",
};
const count = (number) => number.toLocaleString("en");
const controls = (name) => [...document.getElementsByName(name)].filter((control) => !control.closest("[hidden]"));

let view = {};
let found = []; // The rows that pass the filters, worst first.
let listed; // What `found` was made for.

function rowsOf({ order, outcome, ended_ms, lost_ms }) {
  return order.map((index, n) => {
    const [turn, ms] = [data.turns[index], ended_ms[n]];
    const [endedMs, latencyMs] = ms === null ? [null, null] : [ms + turn.speech_end_ms, turn.speech_end_ms === null ? null : ms];
    return { index, turn, outcome: data.outcomes[outcome[n]], endedMs, latencyMs, lostMs: lost_ms[n] ?? 0 };
  });
}

// Punctuation is read both as nothing and as a space, so that "dont" finds "don't" and "well known" finds "well-known".
const spellings = (text) => ["", " "].map((gap) => text.normalize("NFKC").toLowerCase().replace(/\p{P}/gu, gap).replace(/ +/g, " ").trim());
function searchable({ index, turn }) {
  const partials = () => partialsOf(index).map(([, stretches]) => stretches.join(""));
  return (turn[detector.view] ??= spellings([turn.id, turn.speaker, turn.final, turn.reference, ...partials()].join("\n")).join("\n"));
}

// Shows `view`, and returns the keys of it that name nothing on this page.
function show() {
  const named = (list, key, wanted, fallback) => list.find((each) => each[key] === wanted) ?? list.find((each) => each[key] === fallback);
  detector = named(data.detectors, "name", view.detector, data.opening);
  policy = named(detector.policies, "title", view.policy, detector.opening);
  const number = data.detectors.indexOf(detector);
  const place = `${number}-${detector.policies.indexOf(policy)}`;
  for (const part of document.querySelectorAll("[data-shown]")) part.hidden = ![`${number}`, place].includes(part.dataset.shown);
  for (const ring of document.querySelectorAll("[id^=ring-]")) ring.classList.toggle("chosen", ring.id === `ring-${place}`);

  const shown = { detector: detector.name, policy: policy.title };
  shown.filter = controls("filter").some(({ value }) => value === view.filter) ? view.filter : "all";
  for (const [name, value] of Object.entries(shown)) controls(name).find((radio) => radio.value === value).checked = true;
  $("speaker").value = view.speaker ?? "";
  shown.speaker = $("speaker").value ||= "";
  shown.search = view.search ?? "";
  if ($("search").value !== shown.search) $("search").value = shown.search;
  shown.sound = ($("audible").checked = view.sound === "on") ? "on" : "";
  policy.rows ??= rowsOf(policy);
  if (listed !== (listed = JSON.stringify(shown))) filterTurns(shown);

  // A turn that was chosen stays open, so that detectors and policies can be compared on it.
  openTurn(policy.rows.find(({ turn }) => turn.id === view.turn) ?? found[0]);
  shown.turn = current?.turn.id;
  document.title = [shown.turn, `${detector.name} on ${$("run").textContent}`, "tracekit"].filter(Boolean).join(" · ");
  return Object.keys(shown).filter((key) => view[key] && view[key] !== shown[key]);
}

// A small step, such as a letter typed, takes the place of the last one in the browser's history.
function change(changes, isSmallStep = false) {
  Object.assign(view, changes);
  for (const key of show()) delete view[key];
  $("stale").hidden = true;
  const address = `#${new URLSearchParams(Object.entries({ detector: detector.name, ...view }).filter(([, value]) => value))}`;
  if (address !== location.hash) history[isSmallStep ? "replaceState" : "pushState"](null, "", address);
}

function readAddress() {
  view = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const unknown = show().map((key) => `${key} “${view[key]}”`);
  $("stale").hidden = !unknown.length;
  $("stale").textContent = `The address names what is not here: ${unknown.join(", ")}.`;
}

function filterTurns({ filter, speaker, search, sound }) {
  const queries = spellings(search);
  const matching = policy.rows.filter((row) =>
    (!speaker || row.turn.speaker === speaker) && (!sound || row.index in sounds) &&
    queries.some((query) => !query || searchable(row).includes(query)));
  for (const { value, nextElementSibling } of controls("filter")) {
    nextElementSibling.textContent = (value === "cut-off" && policy.is_lower_bound ? "≥" : "") + count(matching.filter(FILTERS[value]).length);
  }
  found = matching.filter(FILTERS[filter]);
  $("found").textContent = `${count(found.length)} of ${count(policy.rows.length)} turns`;
  $("list").replaceChildren();
  $("list").scrollTop = 0;
  listMore();
}

function listMore(place = 0) {
  const shown = $("list").children.length;
  for (const row of found.slice(shown, Math.max(shown, place) + ROWS_AT_ONCE)) {
    const option = element("div", { id: `row-${row.index}`, role: "option", "aria-selected": false },
      element("p", { dir: "auto", lang: row.turn.language ?? "" }, row.turn.final || "(no words)"),
      element("p", {}, element("bdi", { class: "muted" }, row.turn.id), badge(row)));
    option.onclick = () => change({ turn: row.turn.id });
    $("list").append(option);
  }
}

function openTurn(row) {
  pause();
  current = row;
  const place = found.indexOf(row);
  if (place >= $("list").children.length) listMore(place);
  const option = $("list").children[place];
  $("list").querySelector("[aria-selected=true]")?.setAttribute("aria-selected", false);
  $("list").setAttribute("aria-activedescendant", option?.id ?? "");
  option?.setAttribute("aria-selected", true);
  if (option) reveal(option);
  $("turn").hidden = !row;
  if (row) drawTurn();
}

function moveInList(event) {
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -Infinity }[event.key];
  if (event.key === " " || event.key === "Enter") togglePlay();
  else if (step) change({ turn: found[Math.max(0, Math.min(found.indexOf(current) + step, found.length - 1))]?.turn.id }, true);
  else return;
  event.preventDefault();
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  const isCopied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  button.textContent = isCopied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

const unpack = (base64) => new Response(new Blob([bytesOf(base64)]).stream().pipeThrough(new DecompressionStream("gzip"))).json();

(async () => {
  const text = $("data").textContent;
  data = text.startsWith("{") ? JSON.parse(text) : await unpack(text);
  data.turns.reduce((before, turn) => (turn.firstPause = before) + turn.pauses.length, 0);
  const speakers = [...new Set(data.turns.map((turn) => turn.speaker))].filter(Boolean).sort(new Intl.Collator("en", { numeric: true }).compare);
  for (const name of speakers) $("speaker").append(new Option(name, name));
  $("speaker").hidden = speakers.length < 2;

  $("policies").oninput = ({ target }) => change({ [target.name]: target.value });
  $("tools").oninput = ({ target: { name, value, type, checked } }) =>
    change({ turn: "", [name]: type === "checkbox" && !checked ? "" : value }, name === "search" && Boolean(view.search));
  for (const button of document.querySelectorAll(".copy")) button.onclick = () => copy(button);
  for (const link of document.querySelectorAll("a[href^='#']")) {
    link.onclick = (event) => (event.preventDefault(), $(link.hash.slice(1)).scrollIntoView()); // The address keeps the view.
  }
  $("list").onkeydown = moveInList;
  $("list").onscroll = ({ target }) => target.scrollTop + 2 * target.clientHeight > target.scrollHeight && listMore();
  onpopstate = readAddress;
  readAddress();
  if (view.turn || !$("stale").hidden) $("turns").scrollIntoView();
})();
