// The history as panels over one axis: the clock for a daemon, and the records read for a file.
// Its legend is a table of the values under the cursor, and so its text alternative too.

const COLOURS = [1, 2, 3, 4, 5, 6, 7, 8].map((n) => `var(--c${n})`); // for views; more lines cannot be told apart
const VIEWS_AT_FIRST = 4;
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
  const before = xs.findLastIndex((x) => x <= start);
  const [first, last] = [Math.max(before, 0), xs.findIndex((x) => x >= end)];
  const points = Array.from({ length: last - first + 1 }, (_, i) => first + i);
  const nearest = (x) => points.reduce((best, i) => (Math.abs(xs[i] - x) < Math.abs(xs[best] - x) ? i : best));
  const at = cursor == null ? last : nearest(cursor);
  const px = (x) => LEFT + ((width - LEFT) * (x - start)) / (end - start);
  const episodes = [...status.past, ...status.problems]
    .filter((episode) => episode.alarm || episode.end || isWait(episode))
    .map((e) => ({ ...e, from: e.start[history.by] ?? xs[0], to: e.end?.[history.by] ?? xs.at(-1) }))
    .filter(({ from, to }) => from <= end && to >= start);
  const plot = { history, xs, start, end, points, at, px, width, episodes, nearest };

  const figures = FIGURES.map((line) => ({ ...line, values: history[line.key] })).filter((f) => f.values.some(isShown));
  const ranked = rankedViews(status);
  const views = drawnViews(ranked);
  const panels = allPanels(plot, figures, views);
  if (!panels.length) return [];

  const scale = (factor) => () => {
    const middle = cursor == null ? end : xs[at];
    zoomTo(middle - (middle - start) * factor, middle + (end - middle) * factor);
  };
  const where = [clock(history.time[at]), `record ${count(history.records[at])}`].filter(Boolean).join(", ");
  const oninput = (event) => point(event.target.valueAsNumber === last ? null : xs[event.target.value]);
  const spoken = { "aria-label": "Point to read", "aria-valuetext": where };
  const slider = h("input", { id: "cursor", type: "range", min: first, max: last, value: at, oninput, ...spoken });
  const zooms = [button(scale(1 / 3), "Zoom in"), button(scale(3), "Zoom out"), button(showAll, "Show all")];
  const behind = end < xs.at(-1) && warning("Zoomed: the newest figures are not in the chart.");
  const stacked = [panels[0], axis(plot), panels.length > 1 && [panels.slice(1), axis(plot)]];
  const drawing = h("div", h("div", { id: "panels", ...pointer(plot) }, stacked), slider);
  return [
    h("div", { class: "controls" }, zooms, behind),
    h("div", { class: "plots" }, drawing, legend(plot, where, figures, ranked, views)),
  ];
}

function allPanels(plot, figures, views) {
  const { history } = plot;
  const accuracy = figures.filter(({ key }) => chosen.get(`line-${key}`) ?? true);
  const byView = (key) =>
    views.map((name) => ({ ...viewLine(name), ...history.views[name], values: history.views[name][key] }));
  const any = (key, test) => Object.values(history.views).some((view) => view[key].some(test));
  const threshold = plot.episodes.some(({ alarm }) => alarm?.entities.length)
    ? "an entity can raise an alarm below 1"
    : "1 raises an alarm";
  const interval = accuracy[0]?.key === "estimated" && [history.lower, history.upper];
  return [
    figures.length &&
      panel(plot, "Accuracy", accuracy, { height: 170, most: 1, format: wholePercent, interval, fromZero: false }),
    any("drift", isShown) &&
      panel(plot, `Drift of each view's inputs; ${threshold}`, byView("drift"), { level: 1, format: figure }),
    any("disagreement", isShown) &&
      panel(plot, "Disagreement with the other views", byView("disagreement"), { most: 1, format: wholePercent }),
    any("present", (share) => (share ?? 1) < 1) &&
      panel(plot, "Records that have each view", byView("present"), { most: 1, format: wholePercent }),
    history.lag.some(Boolean) &&
      panel(plot, "Messages not yet read", [{ colour: "var(--c0)", values: history.lag }], { format: compact }),
  ].filter(Boolean);
}

/** Pointing reads the values, and a mouse's drag zooms. A finger's scrolls the page. */
function pointer({ start, end, px, width }) {
  const place = ({ clientX, currentTarget }) =>
    start + ((end - start) * (clientX - currentTarget.getBoundingClientRect().left - LEFT)) / (width - LEFT);
  return {
    onpointerdown(event) {
      dragFrom = event.pointerType === "mouse" ? place(event) : null;
      point(place(event));
    },
    onpointermove: (event) => point(place(event)),
    onpointerup(event) {
      const [from, to] = [dragFrom ?? place(event), place(event)].sort((a, b) => a - b);
      dragFrom = null;
      if (px(to) - px(from) > 8) zoomTo(from, to);
    },
    onpointerleave(event) {
      dragFrom = null;
      if (event.pointerType === "mouse") point(null);
    },
    ondblclick: showAll,
  };
}

const showAll = () => zoomTo(-Infinity, Infinity);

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
  const troubled = [...problems, ...past].map(({ view }) => view).filter((name) => names.includes(name));
  return [...new Set([...troubled, ...names])];
}

/** Those that the reader ticked, and the first few unless unticked. Each keeps its colour while it is drawn. */
function drawnViews(names) {
  const offered = names.slice(0, VIEWS_AT_FIRST);
  const ticked = (name) => chosen.get(viewLine(name).id);
  const drawn = [...names.filter(ticked), ...offered.filter((name) => ticked(name) == null)].slice(0, COLOURS.length);
  for (const name of colours.keys()) if (!drawn.includes(name)) colours.delete(name);
  const free = () => COLOURS.find((colour) => ![...colours.values()].includes(colour));
  for (const name of drawn) if (!colours.has(name)) colours.set(name, free());
  return drawn;
}

const viewLine = (name) => ({ id: `view-line-${name}`, name, colour: colours.get(name) });

function legend({ history, xs, at, episodes }, where, figures, ranked, views) {
  const short = shortener(ranked);
  const row = ({ id, name, colour, title }, checked, disabled, ...values) => {
    const onchange = () => choose(id, !checked);
    const box = h("input", { type: "checkbox", checked, disabled, style: colour && `color: ${colour}`, onchange });
    const cells = values.map((value) => h("td", { class: "number" }, value));
    return h("tr", h("td", h("label", { title }, box, h("span", name))), cells);
  };
  const viewRow = (name) => {
    const { drift, disagreement, present, benched } = history.views[name];
    const line = { ...viewLine(name), title: name, name: [short(name), benched[at] === 1 && warning(" benched")] };
    const [drawn, full] = [views.includes(name), views.length === COLOURS.length];
    return row(line, drawn, !drawn && full, decimal(drift[at]), ...[disagreement[at], present[at]].map(wholePercent));
  };
  const figureRow = ({ key, values, ...line }) =>
    row({ id: `line-${key}`, ...line }, chosen.get(`line-${key}`) ?? true, false, percent(values[at]));
  const headings = ["Drift", "Disagrees", "Present"].map((heading) => h("th", { class: "number" }, heading));
  const then = episodes.filter(({ from, to }) => from <= xs[at] && xs[at] <= to);
  return h(
    "div",
    { id: "legend" },
    h("strong", `At ${where}`),
    h("table", figures.map(figureRow)),
    ranked.length > 0 &&
      h("table", h("tr", h("th", "View; dotted while benched"), headings), ranked.map(viewRow)),
    history.lag[at] > 0 && h("p", `${counted(history.lag[at], "message")} not yet read`),
    then.map(({ title, severity }) => h("p", h("strong", { class: severity }, title))),
  );
}
