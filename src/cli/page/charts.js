// The pictures. They are plain elements placed by percentages, so they follow the window and the colour scheme.

const MOST_BARS = 250;
const LOWEST_EXPONENT = -3; // of error / bound, in the chart and in a fault's histogram
const BIN_OF_THE_BOUND = 6;

// Heights and places run from 0 to 1. A bar is {height, wrong, tip, onclick}, and a tick {at, label, strong}.
function barChart({ bars, levels, places, divider }) {
  const level = ({ at, label, strong }) =>
    h(strong ? ".level.strong" : ".level", { style: { bottom: cssShare(at) } }, h("span", label));
  const bar = ({ height, wrong, tip, onclick }) =>
    h(onclick ? ".slot.clickable" : ".slot", { tip, onclick },
      height !== undefined && h(wrong ? ".bar.wrong" : ".bar", { style: { height: cssShare(height) } }));
  const place = ({ at, label, strong }) => h(strong ? "span.strong" : "span", { style: { left: cssShare(at) } }, label);
  const line = divider && h(".divider", { style: { left: cssShare(divider) } });
  return h(".chart", h(".plot", levels.map(level), line, bars.map(bar)), h(".places", places.map(place)));
}

// About `wanted` round numbers from 0 to `last`.
function roundNumbers(last, wanted) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(last / wanted, 1)));
  const stride = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude * wanted >= last);
  return Array.from({ length: Math.floor(last / stride) + 1 }, (_, i) => i * stride);
}

function figure(title, note, ...content) {
  return h("figure", h("figcaption", title, note && h("span.faint", note)), content);
}

function networkChart(steps, noun, onChoose) {
  const span = Math.ceil(steps.length / MOST_BARS);
  const isWorse = (a, b) => (failed(a) === failed(b) ? ratioOf(a) > ratioOf(b) : failed(a));
  const shown = [];
  for (let first = 0; first < steps.length; first += span)
    shown.push(steps.slice(first, first + span).reduce((worst, step) => (isWorse(step, worst) ? step : worst)));

  const largest = Math.max(10, ...shown.map(ratioOf).filter(Number.isFinite));
  const hasUnbounded = shown.some((step) => ratioOf(step) === Infinity);
  const highest = Math.min(Math.ceil(Math.log10(largest)), 9) + (hasUnbounded ? 1 : 0);
  const heightOf = (exponent) => Math.min(Math.max((exponent - LOWEST_EXPONENT) / (highest - LOWEST_EXPONENT), 0), 1);
  const levels = [];
  for (let exponent = LOWEST_EXPONENT; exponent <= highest; exponent++)
    if (hasUnbounded && exponent === highest) levels.push({ at: 1, label: "∞" });
    else if (highest <= 3 || exponent % 2 === 0)
      levels.push({ at: heightOf(exponent), label: powerOfTen(exponent), strong: exponent === 0 });

  const bars = shown.map((step) => ({
    height: heightOf(Math.log10(ratioOf(step))),
    wrong: failed(step),
    tip: [shortened(mainName(step), 60), dotted(`${noun} ${step.number}`, mainOperator(step), ratioText(step))],
    onclick: () => onChoose(step),
  }));
  const numbers = new Set(roundNumbers(steps.length, 6).map((number) => Math.max(number, 1)));
  const places = [...numbers].map((number) => ({ at: (number - 0.5) / (span * bars.length), label: grouped(number) }));
  const note = span > 1 ? `each bar is the worst of ${span} ${noun}s` : `a bar for each ${noun}`;
  const title = `Error against bound${noun === "step" ? ", along the network" : ""}`;
  return figure(title, note, barChart({ bars, levels, places }));
}

const sharesOf = (digits) => (digits.match(/../g) ?? []).map((pair) => parseInt(pair, 16) / 255);

function shareText(share) {
  if (share === 0) return "None wrong";
  return share < 1.5 / 255 ? "Some wrong, at most 0.4%" : `About ${Math.round(100 * share)}% wrong`;
}

function axisName(map, { axis }) {
  if (map.channel_axis < 0) return `axis ${axis}`;
  if (axis === map.channel_axis) return "channel";
  const fromEnd = map.shape.length - axis - (map.channel_axis > axis ? 1 : 0);
  return axis === 0 ? "sample" : (["column", "row", "plane"][fromEnd - 1] ?? `axis ${axis}`);
}

function cellName(map, along, cell) {
  const first = cell * along.span;
  const last = Math.min(first + along.span, map.shape[along.axis]) - 1;
  return `${axisName(map, along)}: ${first}${last > first ? `–${last}` : ""}`;
}

function planeFigure(map) {
  const rows = map.plane.map(sharesOf);
  const densest = Math.max(...rows.flat());
  const cell = (share, row, column) =>
    h(".cell", {
      tip: [shareText(share), `${cellName(map, map.rows, row)}, ${cellName(map, map.columns, column)}`],
      style: { gridArea: `${row + 1} / ${column + 1}`, opacity: 0.25 + (0.75 * share) / densest },
    });
  const cells = rows.map((shares, row) => shares.map((share, column) => share > 0 && cell(share, row, column)));
  const gridTemplate = `repeat(${rows.length}, 1fr) / repeat(${rows[0].length}, 1fr)`;
  const grid = h(".grid", { style: { gridTemplate } }, cells);
  const ruler = (selector, along) =>
    h(selector, h("span", "0"), h("span.title", axisName(map, along)), h("span", String(map.shape[along.axis] - 1)));
  const plane = h(".plane", ruler(".ruler.down", map.rows), grid, ruler(".ruler.along", map.columns));
  return figure("Where they lie", "", plane);
}

function stripFigure(map) {
  const shares = sharesOf(map.strip);
  const top = [0.02, 0.1, 0.2, 0.5, 1].find((limit) => limit >= Math.max(...shares));
  const bars = shares.map((share, cell) => ({
    height: share ? share / top : undefined,
    wrong: true,
    tip: [shareText(share), cellName(map, map.across, cell)],
  }));
  const levels = [0, 0.5, 1].map((at) => ({ at, label: percent(at * top) }));
  const places = roundNumbers(map.shape[map.across.axis] - 1, 5).map((index) => ({
    at: (index + 0.5) / (map.across.span * shares.length),
    label: grouped(index),
  }));
  const name = axisName(map, map.across);
  const title = `${name.startsWith("axis") ? "Along" : "By"} ${name}`;
  return figure(title, "share that is wrong", barChart({ bars, levels, places }));
}

function binName(bin, binCount) {
  const end = (i) => times(10 ** (i / 2 + LOWEST_EXPONENT));
  if (bin === binCount - 1) return `Over ${end(bin - 1)} the bound, or with none to meet`;
  return bin === 0 ? `Up to ${end(0)} of the bound` : `${end(bin - 1)} to ${end(bin)} of the bound`;
}

// The scale is logarithmic, so that one wrong element shows beside a million right ones.
function histogramFigure({ histogram: counts, worst, differing }) {
  const decades = Math.max(Math.ceil(Math.log10(Math.max(...counts))), 1);
  const heightOf = (count) => (Math.log10(count) + 0.5) / (decades + 0.5);
  const bars = counts.map((count, bin) => ({
    height: count ? heightOf(count) : undefined,
    wrong: bin > BIN_OF_THE_BOUND,
    tip: [counted(count, "element"), binName(bin, counts.length)],
  }));
  const levels = [];
  for (let exponent = 0; exponent <= decades; exponent += Math.ceil(decades / 5))
    levels.push({ at: heightOf(10 ** exponent), label: compact(10 ** exponent) });
  const endOfBin = (exponent) => (2 * (exponent - LOWEST_EXPONENT) + 1) / counts.length;
  const places = [-2, 0, 2, 4, 6].map((power) => ({ at: endOfBin(power), label: powerOfTen(power), strong: !power }));
  const areExactIntegers = worst[0].allowed === 0 && counts.at(-1) < differing && Number.isInteger(worst[0].actual);
  const note = areExactIntegers ? "integers, with half a unit as the bound" : "elements by error / bound";
  return figure("How far off", note, barChart({ bars, levels, places, divider: endOfBin(0) }));
}
