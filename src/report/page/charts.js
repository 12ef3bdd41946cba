"use strict";
// Each chart is a function from results to a figure: a caption and a Chart.js configuration.

const PEER = "cudnn";
const MAX_LENGTH_CHARTS = 6;
const MAX_ENTRANTS = 4;
const MAX_LABEL = 40;
const MAX_ROWS = 24;
const MAX_POINTS = 2000;
/** Below this many FLOPs a byte, bandwidth is the speed worth showing. */
const MEMORY_BOUND_INTENSITY = 100;
const COLOURS = ["#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#ca8a04", "#65a30d"];
const GREY = "#8892a3";
/** NVIDIA's published peaks: dense 16-bit TFLOP/s, and GB/s. */
const PEAKS = {
  "NVIDIA A100-SXM4-80GB": { tflops: 312, gbps: 2039 },
  "NVIDIA H100 80GB HBM3": { tflops: 989, gbps: 3350 },
  "NVIDIA H200": { tflops: 989, gbps: 4800 },
};

const colours = new Map([[PEER, GREY]]);

function colourOf(variant) {
  if (!colours.has(variant)) colours.set(variant, COLOURS[(colours.size - 1) % COLOURS.length]);
  return colours.get(variant);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const cssColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const evenly = (items, most) => items.filter((_, i) => i % Math.ceil(items.length / most) === 0);
const intensityOf = (result) => result.work.flops / result.work.bytes;
const variantOf = (result) => [result.kernel, ...Object.entries(result.request.tuning).map((axis) => axis.join("="))].join(" ");
const lengthText = (length) => (length % 1024 === 0 ? `${length / 1024}k` : `${length}`);
const axis = (text, options = {}) => ({ title: { display: true, text }, ...options });
const guide = (label, data) => ({ label, data, showLine: true, pointRadius: 0, borderColor: GREY, backgroundColor: GREY, borderWidth: 1, borderDash: [5, 4] });

function logAxis(text) {
  const thin = (scale) => {
    const leads = scale.max / scale.min > 100 ? ["1"] : ["1", "2", "5"];
    const round = scale.ticks.filter((tick) => leads.includes(tick.value.toExponential().split("e")[0]));
    if (round.length > 1) scale.ticks = round;
  };
  return axis(text, { type: "logarithmic", afterBuildTicks: thin, ticks: { callback: (value) => +value.toPrecision(3) } });
}

/** One series for each kernel and tuning, or for each kernel where that would be too many to tell apart. */
function seriesOf(results, pointOf) {
  const byVariant = groupBy(results, variantOf);
  const groups = byVariant.size <= MAX_ENTRANTS ? byVariant : groupBy(results, (result) => result.kernel);
  return [...groups].map(([label, own]) => ({
    label,
    data: own.map((result) => ({ ...pointOf(result), id: result.id })).sort((a, b) => a.x - b.x),
    borderColor: colourOf(label),
    backgroundColor: colourOf(label),
    borderWidth: 2,
  }));
}

function scatter(caption, datasets, scales, { legend = true, height } = {}) {
  const label = ({ raw, dataset }) => `${raw.id ?? dataset.label}: ${+raw.x.toPrecision(4)}, ${+raw.y.toPrecision(4)}`;
  const plugins = { legend: { display: legend }, tooltip: { callbacks: { label } } };
  return { caption, height, config: { type: "scatter", data: { datasets }, options: { scales, plugins } } };
}

/** A scale has a point of its own, so the id is cut where the kernel begins. */
const problemIdOf = (result) => result.id.split(`.${result.kernel}`)[0];

/** Row labels less the parts that all share, so that they stay short. */
function shortLabels(results) {
  const partsOf = (result) => {
    const { heads, kv_heads: kvHeads, sq, sk } = result.problem;
    const name = problemIdOf(result).replace(/-sq\d+-sk\d+/, `-${sq === sk ? "" : `${lengthText(sq)}\u00d7`}${lengthText(sk)}`);
    return [...name.split("-").filter((part) => heads !== kvHeads || part !== `kv${heads}`), ...variantOf(result).split(" ")];
  };
  const parts = results.map(partsOf);
  const isShared = (part) => parts.length > 1 && parts.every((others) => others.includes(part));
  const labels = parts.map((own) => own.filter((part) => !isShared(part)).join(" "));
  return labels.map((label) => (label.length > MAX_LABEL ? `${label.slice(0, MAX_LABEL - 1)}\u2026` : label));
}

const rowsHeight = (rows) => Math.max(230, 70 + 17 * rows);

/** All of a problem but its length and its batch. */
function shapeOf({ problem }) {
  const { batch, heads, kv_heads: kvHeads, sq, sk, hd, hdv, dtype, q_lens: queries, kv_lens: keys, ...others } = problem;
  const words = [`hd ${hd}${hdv === hd ? "" : `/${hdv}`}`, `heads ${heads}${kvHeads === heads ? "" : `/${kvHeads}`}`];
  words.push(sq === sk ? "sq = sk" : `sq ${sq}`, dtype);
  for (const [axis, value] of Object.entries(others))
    if (value && !["none", "row", dtype].includes(value)) words.push(value === true ? axis : `${axis} ${value}`);
  return [...words, ...(keys?.length ? ["ragged"] : [])].join(", ");
}

function lengthFigure([caption, results]) {
  const [unit, speedOf] = !results[0].timing
    ? ["simulated instructions", (result) => result.counters.instructions]
    : largest(results.map(intensityOf)) < MEMORY_BOUND_INTENSITY
      ? ["GB/s", (result) => result.timing.gbps]
      : ["TFLOP/s", (result) => result.timing.tflops];
  const lengths = [...new Set(results.map((result) => result.problem.sk))].sort((a, b) => a - b);
  const datasets = seriesOf(results, (result) => ({ x: result.problem.sk, y: speedOf(result) }));
  const x = axis("keys", {
    type: "logarithmic",
    min: lengths[0] / 1.1,
    max: lengths.at(-1) * 1.1,
    afterBuildTicks: (scale) => (scale.ticks = evenly(lengths, 8).map((value) => ({ value }))),
    ticks: { callback: lengthText },
  });
  const pick = results[0].timing ? Math.max : Math.min;
  const bestOf = (points) => points.reduce((best, point) => (pick(best.y, point.y) === best.y ? best : point));
  const lines = datasets.map((series) => ({ ...series, data: [...groupBy(series.data, (point) => point.x).values()].map(bestOf), showLine: true }));
  const note = lines.some((line, i) => line.data.length < datasets[i].data.length) ? "; best tuning" : "";
  return scatter(caption + note, lines, { x, y: axis(unit, { beginAtZero: true }) });
}

function lengthGroups(results) {
  const distinct = (items, keyOf) => new Set(items.map(keyOf)).size;
  // Suites often shrink the batch as the length grows: one line may join those, and says so.
  const tokensOf = (result) => result.problem.batch * result.problem.sk;
  const splitByBatch = ([shape, own]) =>
    distinct(own, tokensOf) === 1
      ? [[`${shape}, ${lengthText(tokensOf(own[0]))} keys a batch`, own]]
      : [...groupBy(own, (result) => `${shape}, batch ${result.problem.batch}`)];
  return [...groupBy(results.filter((result) => result.timing || result.counters.instructions), shapeOf)]
    .flatMap(splitByBatch)
    .filter(([, own]) => distinct(own, (result) => result.problem.sk) > 1);
}

function peerFigure(timed) {
  const hasOtherRival = timed.some(({ kernel, timing }) => timing.fastest_other && ![kernel, timing.fastest_other].includes("cudnn"));
  const [rival, field] = hasOtherRival ? ["the fastest other kernel", "speedup_over_fastest"] : ["cuDNN", "speedup_over_cudnn"];
  const ratioOf = (result) => result.timing[field];
  const rows = timed.filter(ratioOf).sort((a, b) => ratioOf(b) - ratioOf(a));
  if (rows.length === 0) return null;
  const left = rows.splice(MAX_ROWS / 2, Math.max(0, rows.length - MAX_ROWS));
  const bars = { data: rows.map(ratioOf), base: 1, backgroundColor: rows.map((row) => cssColour(ratioOf(row) < 1 ? "--bad" : "--good")) };
  const scales = { x: axis(`times the speed of ${rival}`, { beginAtZero: false, suggestedMin: 1, suggestedMax: 1 }), y: { grid: { display: false }, ticks: { autoSkip: false } } };
  const plugins = { legend: { display: false }, tooltip: { callbacks: { title: ([item]) => rows[item.dataIndex].id } } };
  return {
    caption: `Ratio to ${rival}${left.length > 0 ? `: the best and the worst, with ${left.length} between` : ""}`,
    height: rowsHeight(rows.length),
    config: { type: "bar", data: { labels: shortLabels(rows), datasets: [bars] }, options: { indexAxis: "y", scales, plugins } },
  };
}

function rooflineFigure(timed, device, height) {
  const best = (speed) => largest(timed.map((result) => result.timing[speed]));
  const isPublished = Object.hasOwn(PEAKS, device);
  const roof = isPublished ? PEAKS[device] : { tflops: best("tflops"), gbps: best("gbps") };
  const ridge = (1000 * roof.tflops) / roof.gbps;
  const intensities = [ridge, ...timed.map(intensityOf)];
  const corners = [smallest(intensities) / 2, ridge, largest(intensities) * 2];
  const line = guide(isPublished ? "published peak" : "best in this report", corners.map((x) => ({ x, y: Math.min(roof.tflops, (x * roof.gbps) / 1000) })));
  const points = seriesOf(evenly(timed, MAX_POINTS), (result) => ({ x: intensityOf(result), y: result.timing.tflops }));
  const caption = `Roofline: ${Math.round(roof.tflops)} TFLOP/s and ${Math.round(roof.gbps)} GB/s`;
  return scatter(caption, [...points, line], { x: logAxis("FLOPs a byte"), y: logAxis("TFLOP/s") }, { height });
}

function sampleFigure(timed) {
  const spreadOf = ({ timing }) => (largest(timing.samples_us) - smallest(timing.samples_us)) / timing.median_us;
  const rows = timed.filter((result) => result.timing.samples_us.length > 0).sort((a, b) => spreadOf(b) - spreadOf(a)).slice(0, MAX_ROWS);
  const labels = shortLabels(rows);
  const datasets = rows.map((result, row) => ({
    label: result.id,
    data: result.timing.samples_us.map((us) => ({ x: 100 * (us / result.timing.median_us - 1), y: row })),
    backgroundColor: `${colourOf(result.kernel)}80`,
    borderWidth: 0,
  }));
  const y = {
    min: -1,
    max: rows.length,
    reverse: true,
    afterBuildTicks: (scale) => (scale.ticks = rows.map((_, value) => ({ value }))),
    ticks: { autoSkip: false, callback: (row) => labels[row] },
  };
  const caption = `Samples, widest spread first${timed.length > rows.length ? ` (${rows.length} of ${timed.length})` : ""}`;
  return scatter(caption, datasets, { x: axis("% from the median"), y }, { legend: false, height: rowsHeight(rows.length) });
}

function baselineFigure(cases, threshold) {
  const measured = cases.filter((one) => one.before > 0);
  if (measured.length === 0) return null;
  const inks = { slower: cssColour("--bad"), faster: cssColour("--good"), "too-noisy": cssColour("--unsure") };
  const datasets = [...groupBy(measured, (one) => one.change)].map(([label, own]) => ({
    label,
    data: evenly(own, MAX_POINTS).map((one) => ({ x: one.before, y: 100 * (one.after / one.before - 1), id: one.id })),
    backgroundColor: inks[label] ?? GREY,
    pointRadius: 4,
  }));
  const befores = measured.map((one) => one.before);
  const line = guide("threshold", [smallest(befores) / 1.2, largest(befores) * 1.2].map((x) => ({ x, y: 100 * threshold })));
  const unit = measured.every((one) => one.measure === measured[0].measure) ? measured[0].measure : "count";
  return scatter("Change of each case; up is worse", [...datasets, line], { x: logAxis(`baseline (${unit})`), y: axis("%", { grace: "10%", beginAtZero: true }) });
}

function addElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addFigures(parent, figures) {
  for (const { caption, height, config } of figures.filter(Boolean)) {
    const figure = addElement(parent, "figure");
    addElement(figure, "figcaption", { textContent: caption });
    const plot = addElement(figure, "div", { className: "plot" });
    if (height) plot.style.height = `${height}px`;
    new Chart(addElement(plot, "canvas", { role: "img", ariaLabel: caption }), config);
  }
}

function addSection(parent, title, className, figures) {
  if (!figures.some(Boolean)) return;
  addElement(parent, "h2", { textContent: title });
  addFigures(addElement(parent, "div", { className }), figures);
}

/** Draws all charts afresh, for the results whose id `matches`. */
function drawCharts(report, matches) {
  const charts = document.getElementById("charts");
  const baseline = document.getElementById("baseline");
  if (typeof Chart === "undefined") return charts.replaceChildren("This fmha-bench was built without Chart.js, so there are no charts.");

  for (const canvas of document.querySelectorAll("canvas:not([data-shades])")) Chart.getChart(canvas).destroy();
  Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, color: cssColour("--muted"), borderColor: cssColour("--rule") });
  Object.assign(Chart.defaults.plugins.legend.labels, { boxWidth: 10, boxHeight: 10 });
  charts.replaceChildren();
  baseline?.replaceChildren();

  const results = report.results.filter((result) => result.work?.flops > 0 && matches(`${result.id} pass`));
  const groups = lengthGroups(results);
  const more = groups.length > MAX_LENGTH_CHARTS ? ` (${MAX_LENGTH_CHARTS} of ${groups.length} shapes: filter for others)` : "";
  const timed = results.filter((result) => result.timing);
  addSection(charts, `${timed.length > 0 ? "Speed" : "Work"} against length${more}`, "charts small", groups.slice(0, MAX_LENGTH_CHARTS).map(lengthFigure));
  if (timed.length > 0) {
    const peer = peerFigure(timed);
    addSection(charts, "Against the peer and the hardware", "charts", [peer, rooflineFigure(timed, report.environment.devices[0]?.name, peer?.height ?? 300)]);
    addSection(charts, "Noise", "charts", [sampleFigure(timed)]);
  }
  if (baseline) {
    const cases = report.comparison.cases.filter((one) => matches(`${one.id} ${one.change}`));
    addFigures(baseline, [baselineFigure(cases, report.comparison.threshold)]);
  }
}
