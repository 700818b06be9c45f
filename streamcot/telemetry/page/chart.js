// The history as panels over one axis: the clock for a daemon, and the records read for a file.
// Its legend is a table of the values under the cursor, and so its text alternative too.

const LEFT = 48; // pixels, for the values' ticks
const COLOURS = 8; // for views; more lines than that cannot be told apart
const VIEWS_AT_FIRST = 4;
const TIME_STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400, 172800];
const FIGURES = [
  { key: "estimated", name: "Estimated accuracy", colour: "var(--c0)" },
  { key: "labelled", name: "On labels, which lag", colour: "var(--text)" },
  { key: "twin", name: "Labels-only twin", colour: "var(--quiet)", dotted: true },
];

let zoom = null; // {span, end}; with no end, it follows the newest point
let cursor = null; // a place on the axis; null is the last point shown
let dragFrom = null;
const colours = new Map(); // of the views that are drawn

function chart(status, width) {
  const { history } = status;
  const xs = history[history.by];
  if (xs.length < 2) return [];
  const [start, end] = range(status, xs);
  const [first, last] = [Math.max(xs.findLastIndex((x) => x <= start), 0), xs.findIndex((x) => x >= end)];
  const points = Array.from({ length: last - first + 1 }, (_, i) => first + i);
  const nearest = (x) => points.reduce((best, i) => (Math.abs(xs[i] - x) < Math.abs(xs[best] - x) ? i : best));
  const at = cursor == null ? last : nearest(cursor);
  const px = (x) => LEFT + ((width - LEFT) * (x - start)) / (end - start);
  const episodes = [...status.past, ...status.problems]
    .filter((episode) => episode.alarm || episode.end || isWait(episode))
    .map((episode) => ({ ...episode, from: episode.start[history.by] ?? xs[0], to: episode.end?.[history.by] ?? xs.at(-1) }))
    .filter(({ from, to }) => from <= end && to >= start);
  const plot = { history, xs, start, end, points, at, px, width, episodes, nearest };

  const figures = FIGURES.filter(({ key }) => history[key].some(isShown)).map((line) => ({ ...line, values: history[line.key] }));
  const accuracy = figures.filter(({ key }) => chosen.get(`line-${key}`) ?? true);
  const ranked = rankedViews(status);
  const views = drawnViews(ranked);
  const byView = (key) => views.map((name) => ({ ...viewLine(name), values: history.views[name][key], benched: history.views[name].benched }));
  const any = (key, test) => Object.values(history.views).some((view) => view[key].some(test));
  const interval = accuracy[0]?.key === "estimated" && [history.lower, history.upper];
  const panels = [
    figures.length && panel(plot, "Accuracy", accuracy, { height: 170, most: 1, format: wholePercent, interval, fromZero: false }),
    any("drift", isShown) && panel(plot, "Drift of each view's inputs; 1 raises an alarm", byView("drift"), { level: 1, format: figure }),
    any("disagreement", isShown) && panel(plot, "Disagreement with the other views", byView("disagreement"), { most: 1, format: wholePercent }),
    any("present", (share) => (share ?? 1) < 1) && panel(plot, "Records that have each view", byView("present"), { most: 1, format: wholePercent }),
    history.lag.some(Boolean) && panel(plot, "Messages not yet read", [{ colour: "var(--c0)", values: history.lag }], { format: compact }),
  ].filter(Boolean);
  if (!panels.length) return [];

  const place = (event) => start + ((end - start) * (event.clientX - event.currentTarget.getBoundingClientRect().left - LEFT)) / (width - LEFT);
  const pointer = {
    onpointerdown: (event) => ((dragFrom = event.pointerType === "mouse" ? place(event) : null), point(place(event))),
    onpointermove: (event) => point(place(event)),
    onpointerleave: (event) => event.pointerType === "mouse" && ((dragFrom = null), point(null)),
    onpointerup: (event) => {
      const [from, to] = [dragFrom ?? place(event), place(event)].sort((a, b) => a - b);
      dragFrom = null;
      if (px(to) - px(from) > 8) zoomTo(from, to);
    },
    ondblclick: () => zoomTo(-Infinity, Infinity),
  };
  const scale = (factor) => () => {
    const middle = cursor == null ? end : xs[at];
    zoomTo(middle - (middle - start) * factor, middle + (end - middle) * factor);
  };
  const where = [clock(history.time[at]), `record ${count(history.records[at])}`].filter(Boolean).join(", ");
  const slider = { id: "cursor", type: "range", min: first, max: last, value: at, "aria-label": "Point to read", "aria-valuetext": where };
  return [
    h("div", { class: "controls" },
      h("button", { onclick: scale(1 / 3) }, "Zoom in"),
      h("button", { onclick: scale(3) }, "Zoom out"),
      h("button", { onclick: pointer.ondblclick }, "Show all"),
      end < xs.at(-1) && h("strong", { class: "warning" }, "Zoomed: the newest figures are not in the chart.")),
    h("div", { class: "plots" },
      h("div", null,
        h("div", { id: "panels", ...pointer }, panels[0], axis(plot), panels.length > 1 && [panels.slice(1), axis(plot)]),
        h("input", { ...slider, oninput: (event) => point(event.target.valueAsNumber === last ? null : xs[event.target.value]) })),
      legend(plot, where, figures, ranked, views)),
  ];
}

function point(x) {
  cursor = x;
  drawChart();
}

function zoomTo(from, to) {
  const xs = status.history[status.history.by];
  zoom = { span: Math.max(to - from, 10), end: to < xs.at(-1) ? to : null };
  drawChart();
}

/** Until the reader zooms, a daemon's chart has the last hour, and more if an alarm has stood for longer. */
function range({ history, problems }, xs) {
  const ages = problems.map(({ alarm, start }) => (alarm && start.time ? 1.5 * (xs.at(-1) - start.time) : 0));
  const span = zoom?.span ?? (history.by === "time" ? Math.max(3600, ...ages) : Infinity);
  const end = Math.min(Math.max(zoom?.end ?? Infinity, xs[0] + span), xs.at(-1));
  return [Math.max(end - span, xs[0]), end];
}

/** Those with the latest trouble first. */
function rankedViews({ history, problems, past }) {
  const names = Object.keys(history.views);
  return [...new Set([...problems, ...past].map(({ view }) => view).concat(names))].filter((name) => names.includes(name));
}

/** Those that the reader ticked, and the first few unless unticked. Each keeps its colour while it is drawn. */
function drawnViews(names) {
  const offered = names.slice(0, VIEWS_AT_FIRST);
  const ticked = (name) => chosen.get(viewLine(name).id);
  const drawn = [...names.filter(ticked), ...offered.filter((name) => ticked(name) == null)].slice(0, COLOURS);
  for (const name of colours.keys()) if (!drawn.includes(name)) colours.delete(name);
  for (const name of drawn.filter((name) => !colours.has(name))) {
    const taken = [...colours.values()];
    colours.set(name, Array.from({ length: COLOURS }, (_, i) => i + 1).find((colour) => !taken.includes(colour)));
  }
  return drawn;
}

const viewLine = (name) => ({ id: `view-line-${name}`, name, colour: colours.has(name) && `var(--c${colours.get(name)})` });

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
  const values = [...lines.map((line) => line.values), ...(interval || [])].flatMap((line) => points.map((i) => line[i])).filter(isShown);
  const [least, greatest] = [fromZero ? 0 : Math.min(...values, 0.9), Math.max(...values, level ?? (fromZero ? 0.02 : 1))];
  const step = roundStep((greatest - least) / (height / 32));
  const [low, high] = [Math.floor(least / step) * step, Math.min(Math.ceil(greatest / step) * step, most)];
  const py = (value) => (height - 8 - ((height - 16) * (value - low)) / (high - low)).toFixed(1);
  const xy = (values, i) => `${px(xs[i]).toFixed(1)} ${py(values[i])}`;
  // Nothing is known of the time in which the process was down or stuck, so no line crosses it.
  const known = (values, i) => values[i] != null && i >= points[0];
  const down = new Set(episodes.filter(({ alert }) => alert === "StreamcotDown").map(({ from }) => xs.findIndex((x) => x > from)));
  const trace = (values, wanted) =>
    points.map((i) => (known(values, i) && known(values, i - 1) && !down.has(i) && wanted(i) ? `M${xy(values, i - 1)}L${xy(values, i)}` : "")).join("");
  const stroke = ({ values, colour, benched, dotted }) =>
    [false, true].map((dots) => {
      const d = trace(values, (i) => Boolean(dotted || benched?.[i - 1]) === dots).replace(/L([^M]+)M\1(?=L)/g, "L$1");
      return h("path", { d, class: dots && "dotted", style: `color: ${colour}` });
    });
  const outline = ([lower, upper], inside = points.filter((i) => lower[i] != null)) =>
    inside.length > 0 && `M${[...inside.map((i) => xy(lower, i)), ...inside.reverse().map((i) => xy(upper, i))].join("L")}`;
  const band = (from, to, tone) => h("rect", { x: px(from), width: Math.max(px(to) - px(from), 2), y: 8, height: height - 16, class: tone });
  const across = (value, kind) => h("line", { x1: LEFT, x2: width, y1: py(value), y2: py(value), class: kind });
  return [
    h("h3", null, heading),
    h("svg", { height, role: "img", "aria-label": `${heading}. The legend has the values at the point chosen with the slider.` },
      multiples(step, low, high).map((value) => [across(value), h("text", { x: LEFT - 6, y: py(value), dy: 4, "text-anchor": "end" }, format(value + 0))]),
      level && across(level, "level"),
      h("svg", { x: LEFT, width: width - LEFT + 1, height, viewBox: `${LEFT} 0 ${width - LEFT + 1} ${height}` }, // It clips.
        h("g", { class: "bands" },
          episodes.map(({ from, to, severity }) => band(from, to, severity)),
          dragFrom != null && band(Math.min(dragFrom, cursor), Math.max(dragFrom, cursor), "info")),
        interval && h("path", { d: outline(interval), class: "interval", style: "color: var(--c0)" }),
        lines.toReversed().map(stroke),
        cursor != null && h("line", { x1: px(xs[at]), x2: px(xs[at]), y1: 8, y2: height - 8, class: "cursor" }))),
  ];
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
    const when = span > 5 * 86400 || (byTime && step >= 43200 && (x - offset) % 86400 === 0) ? day(time) : span > 900 ? minute(time) : second(time);
    const anchor = px(x) > width - 30 ? "end" : "middle";
    return (byTime ? [when, count(records)] : [count(records), when]).map((text, row) =>
      h("text", { x: px(x), y: 12 + 14 * row, "text-anchor": anchor }, text));
  };
  return h("svg", { height: 32, "aria-hidden": "true" }, multiples(step, start, end, offset).map(tick));
}

function legend({ history, xs, at, episodes }, where, figures, ranked, views) {
  const short = shortener(ranked);
  const row = ({ id, name, colour, title }, checked, disabled, ...values) =>
    h("tr", null,
      h("td", null, h("label", { title },
        h("input", { type: "checkbox", checked, disabled, style: colour && `color: ${colour}`, onchange: () => choose(id, !checked) }),
        h("span", null, name))),
      values.map((value) => h("td", { class: "number" }, value)));
  const viewRow = (name) => {
    const { drift, disagreement, present, benched } = history.views[name];
    const [line, drawn] = [viewLine(name), views.includes(name)];
    const named = { ...line, title: name, name: [short(name), benched[at] === 1 && h("strong", { class: "warning" }, " benched")] };
    return row(named, drawn, !drawn && views.length === COLOURS, decimal(drift[at]), wholePercent(disagreement[at]), wholePercent(present[at]));
  };
  const figureRow = ({ key, values, ...line }) => row({ id: `line-${key}`, ...line }, chosen.get(`line-${key}`) ?? true, false, percent(values[at]));
  const headings = ["Drift", "Disagrees", "Present"].map((heading) => h("th", { class: "number" }, heading));
  const then = episodes.filter(({ from, to }) => from <= xs[at] && xs[at] <= to);
  return h("div", { id: "legend" },
    h("strong", null, `At ${where}`),
    h("table", null, figures.map(figureRow)),
    ranked.length > 0 &&
      h("table", null, h("tr", null, h("th", null, "View; dotted while benched"), headings), ranked.map(viewRow)),
    history.lag[at] > 0 && h("p", null, `${counted(history.lag[at], "message")} not yet read`),
    then.map(({ title, severity }) => h("p", null, h("strong", { class: severity }, title))));
}
