// One panel of the chart, and its axis, as SVG.

const LEFT = 48; // pixels, for the values' ticks
const TIME_STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400, 172800];

/** 1, 2 or 5 times a power of ten. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

const multiples = (step, from, to, offset = 0) => {
  const [low, high] = [Math.ceil((from - offset) / step - 1e-9), Math.floor((to - offset) / step + 1e-9)];
  return Array.from({ length: high - low + 1 }, (_, i) => (low + i) * step + offset);
};

function panel({ xs, points, at, px, width, episodes }, heading, lines, options) {
  const { height = 84, most = Infinity, fromZero = true, level, interval, format } = options;
  const values = [...lines.map((line) => line.values), ...(interval || [])]
    .flatMap((line) => points.map((i) => line[i]))
    .filter(isShown);
  const least = fromZero ? 0 : Math.min(...values, 0.9);
  const greatest = Math.max(...values, level ?? (fromZero ? 0.02 : 1));
  const step = roundStep((greatest - least) / (height / 32));
  const [low, high] = [Math.floor(least / step) * step, Math.min(Math.ceil(greatest / step) * step, most)];
  const py = (value) => (height - 8 - ((height - 16) * (value - low)) / (high - low)).toFixed(1);
  const xy = (values, i) => `${px(xs[i]).toFixed(1)} ${py(values[i])}`;
  // No line crosses the time in which the process was down.
  const down = episodes.filter(({ alert }) => alert === "StreamcotDown");
  const restarts = new Set(down.map(({ from }) => xs.findIndex((x) => x > from)));
  const stroke = ({ values, colour, benched, dotted }) =>
    [false, true].map((dots) => {
      const joins = (i) => i > points[0] && values[i - 1] != null && values[i] != null && !restarts.has(i);
      const reaches = (i) => joins(i) && Boolean(dotted || benched?.[i - 1]) === dots;
      const segment = (i) => `${reaches(i - 1) ? "" : `M${xy(values, i - 1)}`}L${xy(values, i)}`;
      const d = points.filter(reaches).map(segment).join("");
      return h("path", { d, class: dots && "dotted", style: `color: ${colour}` });
    });
  const outline = ([lower, upper], inside = points.filter((i) => lower[i] != null)) =>
    inside.length > 0 &&
    `M${[...inside.map((i) => xy(lower, i)), ...inside.reverse().map((i) => xy(upper, i))].join("L")}`;
  const band = (from, to, tone) =>
    h("rect", { x: px(from), width: Math.max(px(to) - px(from), 2), y: 8, height: height - 16, class: tone });
  const across = (value, kind) => h("line", { x1: LEFT, x2: width, y1: py(value), y2: py(value), class: kind });
  const tick = (value) => h("text", { x: LEFT - 6, y: py(value), dy: 4, "text-anchor": "end" }, format(value + 0));
  const grid = multiples(step, low, high).map((value) => [across(value), tick(value)]);
  const bands = episodes.map(({ from, to, severity }) => band(from, to, severity));
  const dragged = dragFrom != null && band(Math.min(dragFrom, cursor), Math.max(dragFrom, cursor), "info");
  const clipped = h(
    "svg",
    { x: LEFT, width: width - LEFT + 1, height, viewBox: `${LEFT} 0 ${width - LEFT + 1} ${height}` },
    h("g", { class: "bands" }, bands, dragged),
    interval && h("path", { d: outline(interval), class: "interval", style: "color: var(--c0)" }),
    lines.toReversed().map(stroke),
    cursor != null && h("line", { x1: px(xs[at]), x2: px(xs[at]), y1: 8, y2: height - 8, class: "cursor" }),
  );
  const label = `${heading}. The legend has the values at the point chosen with the slider.`;
  const attributes = { height, role: "img", "aria-label": label };
  return [h("h3", heading), h("svg", attributes, grid, level && across(level, "level"), clipped)];
}

/** Each tick has its time and its count of records, whichever of them the axis goes by. */
function axis({ history, start, end, px, width, nearest }) {
  const byTime = history.by === "time";
  const least = (end - start) / Math.max((width - LEFT) / 90, 1);
  const step = byTime ? (TIME_STEPS.find((step) => step >= least) ?? least) : Math.max(roundStep(least), 1);
  const offset = byTime ? new Date(start * 1000).getTimezoneOffset() * 60 : 0;
  const times = byTime ? [start, end] : [start, end].map((x) => history.time[nearest(x)]);
  const tick = (x) => {
    const [time, records] = byTime ? [x, history.records[nearest(x)]] : [history.time[nearest(x)], x];
    const span = times[1] - times[0];
    const byDay = span > 5 * 86400 || (byTime && step >= 43200 && (x - offset) % 86400 === 0);
    const when = (byDay ? day : span > 900 ? minute : second)(time);
    const anchor = px(x) > width - 30 ? "end" : "middle";
    return (byTime ? [when, count(records)] : [count(records), when]).map((text, row) =>
      h("text", { x: px(x), y: 12 + 14 * row, "text-anchor": anchor }, text),
    );
  };
  return h("svg", { height: 32, "aria-hidden": "true" }, multiples(step, start, end, offset).map(tick));
}
