// Plays the open turn, and moves the cursor through it.

let nowMs = 0;
let speaker; // Browsers allow an AudioContext only after a click or a key.
let playing = null;

const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

// Unlike scrollIntoView, this never moves the page.
function reveal(row) {
  const box = row.parentElement;
  box.scrollTop = Math.min(row.offsetTop, Math.max(box.scrollTop, row.offsetTop + row.offsetHeight - box.clientHeight));
}

function showTime(ms) {
  nowMs = $("seek").value = ms;
  $("cursor").style.left = `${(100 * ms) / lengthMs}%`;
  $("seek").setAttribute("aria-valuetext", ($("clock").textContent = seconds(ms)));
  const past = events.filter((event) => event.ms <= ms);
  const newest = past.findLast((event) => event.stretches);
  for (const event of events) event.row.classList.toggle("now", event === newest);
  $("caption").replaceChildren(...marked(newest?.stretches ?? []));
  if (events.length) reveal(events[Math.min(past.length + 2, events.length - 1)].row);
  if (newest) reveal(newest.row);
}

function seek(ms) {
  pause();
  showTime(ms);
}

function pause(label = "Play") {
  cancelAnimationFrame(playing?.frame);
  playing?.source?.stop();
  playing = null;
  $("play").textContent = label;
}

// The audio thread stops the sound on the sample. Script cannot, as it hardly runs in a background tab.
async function startSound(run, sound, startMs, stopMs) {
  if (navigator.audioSession) navigator.audioSession.type = "playback"; // Else an iPhone's silent switch mutes it.
  speaker ??= new AudioContext();
  speaker.resume();
  const buffer = await speaker.decodeAudioData(bytesOf(sound.mp3).buffer);
  if (playing !== run) return;
  run.source = new AudioBufferSourceNode(speaker, { buffer });
  run.source.connect(speaker.destination);
  run.source.start(0, startMs / 1000, (stopMs - startMs) / 1000);
}

async function togglePlay() {
  if (playing || !current) return pause();
  const { index, endedMs, lostMs } = current;
  // A turn opens with the cursor where it was ended, and Play then starts from the top.
  const startMs = nowMs >= lengthMs || (nowMs === endedMs && $("play").textContent === "Play") ? 0 : nowMs;
  const stopMs = $("stop").checked && endedMs > startMs ? endedMs : lengthMs;
  const run = (playing = {});
  $("play").textContent = "Pause";
  showTime(startMs);
  if (index in sounds) await startSound(run, sounds[index], startMs, stopMs).catch(() => ($("silent").hidden = false));
  const zero = performance.now() - startMs;
  (function advance() {
    if (playing !== run) return;
    showTime(Math.min(performance.now() - zero, stopMs));
    if (nowMs < stopMs) return (run.frame = requestAnimationFrame(advance));
    run.source = null; // A slow output, such as Bluetooth, may still be playing its last moments.
    pause(stopMs < lengthMs && lostMs ? "Play the rest" : "Play");
  })();
}

$("play").onclick = togglePlay;
$("stop").onchange = () => playing && pause();
$("seek").oninput = ({ target }) => seek(Number(target.value));
$("seek").onkeydown = (event) => {
  const step = { ArrowRight: 100, ArrowLeft: -100 }[event.key];
  if (step) seek(Math.max(0, Math.min(nowMs + step, lengthMs)));
  else if (event.key === " ") togglePlay();
  else return;
  event.preventDefault();
};
