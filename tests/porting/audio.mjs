// The guide's sections "Log-mel" and "Audio members", but for running the graphs.

const PER_MS = 16;
const range = (length) => Array.from({ length }, (_, index) => index);
export const sum = (values) => values.reduce((total, value) => total + value, 0);
const COSINE = Float64Array.from(range(400), (i) => Math.cos((2 * Math.PI * i) / 400));
const SINE = Float64Array.from(range(400), (i) => Math.sin((2 * Math.PI * i) / 400));

function melFilters(bands) {
  const topMel = 15 + (27 * Math.log(8)) / Math.log(6.4);
  const corners = range(bands + 2)
    .map((corner) => (corner * topMel) / (bands + 1))
    .map((mel) => (mel < 15 ? (mel * 200) / 3 : 1000 * Math.exp(((mel - 15) * Math.log(6.4)) / 27)));
  return range(bands).map((band) => {
    const [low, peak, high] = corners.slice(band);
    const triangle = (hz) => Math.max(0, Math.min((hz - low) / (peak - low), (high - hz) / (high - peak)));
    return Float64Array.from(range(201), (bin) => (triangle(40 * bin) * 2) / (high - low));
  });
}

// A plain Fourier transform, for clarity. An app would use a fast one.
function powerSpectrum(frame) {
  const power = new Float64Array(201);
  for (let bin = 0; bin <= 200; bin++) {
    let real = 0;
    let imaginary = 0;
    for (let i = 0, angle = 0; i < 400; i++, angle += angle + bin < 400 ? bin : bin - 400) {
      real += frame[i] * COSINE[angle];
      imaginary += frame[i] * SINE[angle];
    }
    power[bin] = real * real + imaginary * imaginary;
  }
  return power;
}

export function logMel(samples, bands) {
  const [filters, columns, last] = [melFilters(bands), Math.floor(samples.length / 160), samples.length - 1];
  const reflected = (index) => samples[index > last ? 2 * last - index : Math.abs(index)];
  const logs = new Float64Array(bands * columns);
  for (let column = 0; column < columns; column++) {
    const power = powerSpectrum(COSINE.map((cosine, i) => reflected(160 * column + i - 200) * (0.5 - 0.5 * cosine)));
    filters.forEach((filter, band) => {
      let energy = 0;
      for (let bin = 0; bin <= 200; bin++) energy += filter[bin] * power[bin];
      logs[band * columns + column] = Math.log10(Math.max(energy, 1e-10));
    });
  }
  const floor = logs.reduce((a, b) => Math.max(a, b)) - 8;
  return Float32Array.from(logs, (value) => (Math.max(value, floor) + 4) / 4);
}

export function padLeft(samples, length) {
  const padded = new Float32Array(length);
  padded.set(samples, length - samples.length);
  return padded;
}

function beforeSilence(samples, speech, lengthMs, earliestMs = 0) {
  const silenceMs = speech.at(-1)[1];
  return samples.subarray(Math.max(0, earliestMs, silenceMs - lengthMs) * PER_MS, silenceMs * PER_MS);
}

export const headWindow = (samples, speech) => beforeSilence(samples, speech, 3000, speech[0][0] - 100);

export function smartTurnWindow(samples, speech) {
  const searched = beforeSilence(samples, speech, 3000);
  const blocks = [];
  for (let end = searched.length; end >= 1600; end -= 1600) blocks.unshift(searched.subarray(end - 1600, end));
  const energy = (block) => sum(block.map((sample) => sample * sample));
  const quietest = blocks.reduce((best, block) => (energy(block) < energy(best) ? block : best), blocks[0] ?? searched);
  const loop = [...quietest, ...quietest.toReversed()];
  const tone = range(3200).map((index) => loop[index % loop.length]);
  const window = padLeft([...beforeSilence(samples, speech, 7800), ...tone], 128000);
  const mean = sum(window) / window.length;
  const variance = sum(window.map((sample) => (sample - mean) ** 2)) / window.length;
  return window.map((sample) => (sample - mean) / Math.sqrt(variance + 1e-7));
}
