// The page: it draws a status, and on a daemon's port asks for a new one every few seconds.

const POLL_MS = 2000;
const PATIENCE_MS = 8000;
const STALE_SECONDS = 10;
const IDLE_SECONDS = 120;
const OPEN_PROBLEMS = 3;

const data = JSON.parse(document.getElementById("data").textContent);
const { runbook, polls } = data;
let { status } = data;
let answeredAt = Date.now();
let gone = false; // the last request failed

const part = (id, children) => fill(document.getElementById(id), children);
const isWait = ({ alert }) => alert === "StreamcotStalled";
const now = () => status.now + (Date.now() - answeredAt) / 1000; // by the daemon's clock

function draw() {
  drawHeader();
  if (!status.history) return;
  const learns = status.role !== "scorer";
  const problems = status.problems.toSorted((a, b) => (a.severity === "info") - (b.severity === "info"));
  part("figures", figures(status));
  const down = { alert: "StreamcotDown", severity: "critical", title: "No answer; the page keeps asking", start: { time: status.now } };
  part("problems", [...(gone ? [down] : []), ...problems].map(problem));
  part("summary", pairs(status.summary ?? []));
  part("past", status.past.length > 0 && past(status.past));
  part("views", status.views.length > 0 && views(status.views));
  part("classes", status.classes.length > 0 && classes(status.classes));
  part("labels", learns && labels(status.labels));
  part("messages", messages(status.messages));
  part("methods", pairs(Object.entries(status.methods).sort((a, b) => b[1] - a[1]).map(([name, weight]) => [name, percent(weight)])));
  part("runbook", disclosure("every-alert", null, "What to do about each alert", () => Object.entries(runbook).map(entry)));
  drawChart();
}

function drawChart() {
  const width = () => Math.max(document.getElementById("panels")?.clientWidth ?? 0, 200);
  const before = width();
  part("chart", chart(status, before));
  if (width() !== before) part("chart", chart(status, width()));
}

function headline({ state, role, problems }) {
  const serious = problems.filter(({ severity }) => severity !== "info");
  const tone = serious.some(({ severity }) => severity === "critical") ? "critical" : serious.length ? "warning" : "good";
  const trouble = serious.length ? `, with ${counted(serious.length, "problem")}` : "";
  const work = role === "learner" ? "learning" : "serving";
  if (gone) return ["critical", "Stopped, or out of reach"];
  if (state === "starting") return [serious.length ? tone : "info", "Starting"];
  if (state === "waiting" || state === "stalled") return ["critical", `Not ${work}: ${problems.find(isWait).title.toLowerCase()}`];
  if (state === "partial") return ["warning", `Partial: stopped before the end${trouble}`];
  if (state === "finished") return [tone, `Finished${trouble}`];
  if (problems.some(({ alert }) => alert === "StreamcotNoModel")) return ["warning", `Running with no model${trouble}`];
  return [tone, `${role === "learner" ? "Learning" : "Serving"}${trouble}`];
}

function drawHeader() {
  const [tone, text] = headline(status);
  const age = now() - (status.time ?? status.now);
  const taken = `${clock(status.time ?? status.now)} ${zone}`;
  const stale = polls && (gone || age > STALE_SECONDS);
  document.title = `${text} · ${status.title}`;
  document.body.classList.toggle("gone", gone);
  document.getElementById("state").className = stale && tone === "good" ? "warning" : tone;
  part("title", status.title);
  part("state", text);
  part("age", [
    stale && h("strong", { class: "warning" }, `These figures are ${duration(age)} old, from ${taken}. `),
    !stale && (polls ? `Live, as of ${taken}. ` : `A report, written on ${day(status.now)}. Times are in ${zone}. `),
    status.role === "scorer" && !gone && "This is a scorer: the learner's page has accuracy, alarms, views and classes.",
  ]);
}

/** The estimate is the figure to believe: it is of the latest predictions, and labels are of older ones. */
function figures({ accuracy, messages, labels, model, role, classes, history }) {
  const tile = (name, value, beside, note) => h("div", null, h("dt", null, name), h("dd", null, h("strong", null, value), beside, h("p", null, note)));
  const { estimated, interval, before, usual } = accuracy;
  const settled = usual != null && estimated < usual + 0.05; // A model that is still improving has no usual accuracy.
  const against = before != null ? `was ${percent(before)}` : settled && `usually ${percent(usual)}`;
  const since = polls ? "since the start" : "in this run";
  const idle = polls && status.now - history.time[history.records.findLastIndex((n) => n !== history.records.at(-1)) + 1];
  return [
    role === "scorer" ? tile("Model", count(model), "", "the version being served")
    : estimated == null ? tile("Accuracy", "Not known", "", "It takes more records and labels.")
    : tile("Accuracy", percent(estimated), against, `estimated on the latest predictions; ${interval.map(wholePercent).join(" to ")}`),
    tile("Records", count(messages.records), "", idle > IDLE_SECONDS ? `${since}; none for ${duration(idle)}` : since),
    role !== "scorer" && tile("Labels", count(labels.learned), "", `learned ${since}`),
    history.by === "time" ? tile("Lag", count(sum(messages.lag)), "", "messages not yet read") : tile("Classes", count(classes.length)),
  ];
}

const moment = ({ time, records }) => clock(time) || `record ${count(records)}`;

function problem(episode, index) {
  const { alert, title, detail, view, cause, alarm, start, severity } = episode;
  const { done, check, causes } = runbook[alert];
  const byClock = status.history.by === "time" && start.time != null;
  const since = [(alarm || byClock) && `since ${moment(start)}`, byClock && !gone && `for ${duration(status.now - start.time)}`, alarm && clock(start.time) && `record ${count(start.records)}`];
  const state = status.views.find(({ name }) => name === view);
  const body = () =>
    h("dl", { class: "pairs" }, pairs([
      ["What", detail],
      ["Moved most", alarm && moved(alarm)],
      ["By kind", alert === "StreamcotDeadLetters" && Object.entries(status.messages.dead_letters).map(([kind, n]) => `${count(n)} ${kind}`).join(", ")],
      ["Entities", alarm?.entities.join(", ")],
      ["The view now", state && `${state.state}; in ${wholePercent(state.present)} of recent records`],
      ["Effect", effect(episode)],
      ["Already done", alarm?.action || advice(done)],
      ["Check", [advice(causes[cause] ?? check), " ", h("a", { href: `#${alert}`, onclick: () => openEntry(alert) }, alert)]],
    ]));
  const summary = [h("h2", null, h("strong", null, title)), h("span", { class: "quiet" }, [severity, ...since].filter(Boolean).join(" · "))];
  return disclosure(`problem-${alert}-${alarm?.kind}-${view}`, { class: `problem ${severity}` }, summary, body, index < OPEN_PROBLEMS);
}

function effect({ alert, alarm, cause, accuracy_before: before, accuracy_lowest: lowest }) {
  const { estimated } = status.accuracy;
  if (cause === "transaction") return "Records behind it get no predictions.";
  if (alert === "StreamcotStalled") return status.role === "learner" ? "Nothing is learned. Scorers serve the last model." : "No predictions are made.";
  if (!(alarm || alert === "StreamcotAccuracyDown" || alert === "StreamcotViewBenched") || estimated == null || before == null) return null;
  const points = Math.round(100 * (estimated - before));
  const change = points ? `${points < 0 ? "down" : "up"} ${counted(Math.abs(points), "point")}` : "no change";
  return `Accuracy is ${percent(estimated)}, and was ${percent(before)} before: ${change}.${lowest < estimated - 0.01 ? ` At its lowest, ${percent(lowest)}.` : ""}`;
}

function moved({ shifts, columns }) {
  const shift = ({ column, before, after, unit }) => {
    const format = unit === "share" || unit === "missing" ? percent : figure;
    return h("div", null, h("bdi", null, column), h("span", { class: "quiet" }, `: ${unit} `), `${format(before)} → ${format(after)}`);
  };
  return shifts.length ? shifts.map(shift) : columns.join(", ");
}

function past(episodes) {
  const { by } = status.history;
  const show = ({ start, end }) => () => {
    const margin = Math.max(end[by] - start[by], by === "time" ? 30 : 1000);
    zoomTo(start[by] - margin, end[by] + margin);
    document.getElementById("chart").parentElement.scrollIntoView();
  };
  const lasted = ({ start, end }) => end[by] - (start[by] ?? end[by]);
  return table("past alarms", [
    { heading: "What", value: (e) => `${e.title} ${e.detail}`,
      show: (_, e) => [h("strong", null, e.alarm ? `${e.alarm.kind} alarm` : e.title), h("p", null, e.detail, " ", e.alarm?.action), e.alarm?.shifts.length > 0 &&
        disclosure(`moved-${e.alert}-${e.view}-${e.start.records}`, null, "Moved most", () => moved(e.alarm))] },
    { heading: "Began", number: true, value: (e) => e.start[by],
      show: (_, e) => h("button", { class: "plain", title: "Show it in the chart", onclick: show(e) }, moment(e.start)) },
    { heading: "Lasted", number: true, value: lasted, show: (span) => (by === "time" ? duration(span) : counted(span, "record")) },
    { heading: "Accuracy before", number: true, value: (e) => e.accuracy_before, show: percent },
    { heading: "At its lowest", number: true, value: (e) => e.accuracy_lowest, show: percent },
    { heading: "Why it ended", value: (e) => e.outcome },
  ], episodes, 5);
}

const column = (heading, key, show) => ({ heading, number: true, value: (row) => row[key], show });

function readAs(_, { name, read }) {
  const gaps = (share) => share > 0 && `, ${share < 0.001 ? "under 0.1%" : percent(share)} missing`;
  const line = (column) => h("div", null, h("bdi", null, column.name), h("span", { class: "quiet" }, `: ${column.read_as}`, gaps(column.missing)));
  return read.map(({ read_as, missing, columns, rare_columns }, i) =>
    columns.length
      ? disclosure(`read-${i}-${name}`, null, read_as, () => [columns.map(line), rare_columns > 0 && `and ${count(rare_columns)} that few records have`])
      : h("div", null, read_as, gaps(missing)));
}

function views(rows) {
  const alarms = (name) => status.problems.filter(({ view, alarm }) => view === name && alarm).map(({ alarm }) => alarm);
  const trouble = ({ name, state }) => alarms(name).length + (state !== "serving");
  const state = (text, row) => (trouble(row) ? h("strong", { class: "warning" }, text) : text);
  const lastMove = ({ name }) => [...status.problems, ...status.past].find(({ view, alarm }) => view === name && alarm?.columns.length);
  const shifts = (text, row) => text && disclosure(`moved-${row.name}`, null, `at ${moment(lastMove(row).start)}`, () => moved(lastMove(row).alarm));
  return table("views", [
    { heading: "View", value: (row) => row.name },
    { heading: "State", value: (row) => [row.state, ...alarms(row.name).map(({ kind }) => `${kind} alarm`)].join(", "), show: state },
    { heading: "Read as", value: (row) => row.read.map(({ read_as }) => read_as).join("; "), show: readAs },
    rows.some(lastMove) && { heading: "Moved most", value: (row) => lastMove(row)?.alarm.columns.join(", ") ?? "", show: shifts },
    column("Present", "present", percent),
    column("Drift", "drift", decimal),
    column("Disagrees", "disagreement", percent),
    rows.some(({ weight }) => weight < 1) && column("Weight", "weight", wholePercent),
    column("Pseudo-labels right", "pseudo_label_precision", percent),
  ].filter(Boolean), rows.toSorted((a, b) => trouble(b) - trouble(a)));
}

function classes(rows) {
  const takenFor = (_, row) => row.taken_for.map(([name, n], i) => [i > 0 && ", ", h("bdi", null, name), h("span", { class: "quiet" }, `\u00a0×${count(n)}`)]);
  return [
    h("p", { class: "quiet" }, "Recent labels, held against what was served. The classes that cause the most errors come first."),
    table("classes", [
      { heading: "Class", value: (row) => row.name },
      column("Share of errors", "errors", percent),
      column("Labels", "labels", count),
      column("Right", "right", count),
      column("Recall", "recall", percent),
      column("Precision", "precision", percent),
      status.role !== "learner" && column("Served", "served", count),
      { heading: "Taken for", value: (row) => row.taken_for[0]?.[0] ?? "", show: takenFor },
    ].filter(Boolean), rows),
  ];
}

const some = (n) => n > 0 && count(n);
const byKind = (counts, term, note) => Object.entries(counts).map(([kind, n]) => [term(kind), some(n), note?.(kind)]);

function labels(labels) {
  const { causes } = runbook.StreamcotLabelsUnjoined;
  return pairs([
    ["Read", count(labels.read)],
    polls && ["Read in the last hour", count(labels.read_last_hour)],
    ["Learned", count(labels.learned)],
    ["Learned by default", some(labels.defaulted)],
    ["Repeated", some(labels.repeated)],
    ["Waiting for their records", some(labels.waiting)],
    ["Queued while their records are read again", some(labels.queued)],
    [advice("Held until `labels.default_after` has passed"), some(labels.held)],
    ...byKind(labels.unjoined, (reason) => ["Not joined: ", h("code", null, reason)], (reason) => ["Check: ", advice(causes[reason] ?? "The log.")]),
    ...byKind(labels.queries, (reason) => `Asked for: ${reason}`),
  ]);
}

function messages(messages) {
  return pairs([
    ["Read", count(messages.read)],
    ...byKind(messages.outcomes, (outcome) => ["of them ", h("code", null, outcome)]),
    ["Dead letters, whole or in part", count(sum(messages.dead_letters))],
    ...byKind(messages.dead_letters, (kind) => ["of kind ", h("code", null, kind)]),
    ["Aged out unread", some(messages.missed)],
    ...Object.entries(messages.lag).map(([topic, n]) => [`Not yet read on ${topic}`, count(n)]),
  ]);
}

function entry([alert, { severity, when, done, check, causes }]) {
  const body = () =>
    h("dl", { class: "pairs" }, pairs([
      ["When", advice(when)],
      ["Already done", advice(done)],
      ["Check", advice(check)],
      ...Object.entries(causes).map(([cause, text]) => [h("code", null, cause), advice(text)]),
    ]));
  return disclosure(alert, null, [alert, h("span", { class: "quiet" }, ` ${severity}`)], body);
}

function openEntry(alert) {
  chosen.set("every-alert", true);
  choose(alert, true);
}

async function poll() {
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) throw new Error(response.statusText);
    status = await response.json();
    [answeredAt, gone] = [Date.now(), false];
  } catch {
    gone = true;
  }
  setTimeout(poll, POLL_MS);
  draw();
}

draw();
addEventListener("resize", draw);
if (polls) {
  setTimeout(poll, POLL_MS);
  setInterval(drawHeader, 1000);
}
