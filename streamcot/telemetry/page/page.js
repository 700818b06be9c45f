// The page: it draws a status, and on a daemon's port asks for a new one every few seconds.

const POLL_MS = 2000;
const TIMEOUT_MS = 8000;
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
  part("problems", [...(gone ? [{ ...noAnswer, start: { time: status.now } }] : []), ...problems].map(problem));
  part("summary", pairs(status.summary ?? []));
  part("past", status.past.length > 0 && past(status.past));
  part("views", status.views.length > 0 && views(status.views));
  part("classes", status.classes.length > 0 && classes(status.classes));
  part("labels", learns && labels(status.labels));
  part("messages", messages(status.messages));
  part("methods", methods(status.methods));
  part("runbook", disclosure("every-alert", null, "What to do about each alert", entries));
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
  const tone = ["critical", "warning"].find((worst) => serious.some(({ severity }) => severity === worst)) ?? "good";
  const trouble = serious.length ? `, with ${counted(serious.length, "problem")}` : "";
  const work = role === "learner" ? "learning" : "serving";
  if (gone) return ["critical", "Stopped, or out of reach"];
  if (state === "starting") return [serious.length ? tone : "info", "Starting"];
  if (state === "waiting" || state === "stalled")
    return ["critical", `Not ${work}: ${problems.find(isWait).title.toLowerCase()}`];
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
    stale && warning(`These figures are ${duration(age)} old, from ${taken}. `),
    !stale && (polls ? `Live, as of ${taken}. ` : `A report, written on ${day(status.now)}. Times are in ${zone}. `),
    status.role === "scorer" &&
      !gone &&
      "This is a scorer: the learner's page has accuracy, alarms, views and classes.",
  ]);
}

/** The estimate is the figure to believe: it is of the latest predictions, and labels are of older ones. */
function figures({ accuracy, messages, labels, model, role, classes, history }) {
  const tile = (name, value, beside, note) =>
    h("div", h("dt", name), h("dd", h("strong", value), beside, h("p", note)));
  const { estimated, interval, before, usual } = accuracy;
  const settled = usual != null && estimated < usual + 0.05; // A model that is still improving has no usual accuracy.
  const against = before != null ? `was ${percent(before)}` : settled && `usually ${percent(usual)}`;
  const since = polls ? "since the start" : "in this run";
  const idle =
    polls && status.now - history.time[history.records.findLastIndex((n) => n !== history.records.at(-1)) + 1];
  const bounds = interval?.map(wholePercent).join(" to ");
  const estimate =
    estimated == null
      ? tile("Accuracy", "Not known", "", "It takes more records and labels.")
      : tile("Accuracy", percent(estimated), against, `estimated on the latest predictions; ${bounds}`);
  return [
    role === "scorer" ? tile("Model", count(model), "", "the version being served") : estimate,
    tile("Records", count(messages.records), "", idle > IDLE_SECONDS ? `${since}; none for ${duration(idle)}` : since),
    role !== "scorer" && tile("Labels", count(labels.learned), "", `learned ${since}`),
    history.by === "time"
      ? tile("Lag", count(sum(messages.lag)), "", "messages not yet read")
      : tile("Classes", count(classes.length)),
  ];
}

const moment = ({ time, records }) => clock(time) || `record ${count(records)}`;

const noAnswer = { alert: "StreamcotDown", severity: "critical", title: "No answer" };
const facts = (entries) => h("dl", { class: "pairs" }, pairs(entries));

function problem(episode, index) {
  const { alert, title, detail, view, cause, alarm, severity } = episode;
  const { done, check, causes } = runbook[alert];
  const state = status.views.find(({ name }) => name === view);
  const kinds = Object.entries(status.messages.dead_letters).map(([kind, n]) => `${count(n)} ${kind}`);
  const link = h("a", { href: `#${alert}`, onclick: () => openEntry(alert) }, alert);
  const body = () =>
    facts([
      ["What", detail],
      ["By kind", alert === "StreamcotDeadLetters" && kinds.join(", ")],
      ["Effect", effect(episode)],
      ["Already done", alarm?.action || advice(done)],
      ["Check", [advice(causes[cause] ?? check, view), " ", link]],
      ["Moved most", alarm && moved(alarm)],
      ["Entities", alarm?.entities.join(", ")],
      ["The view now", state && `${state.state}; in ${wholePercent(state.present)} of recent records`],
    ]);
  const summary = [h("h2", h("strong", title)), quiet(when(episode))];
  const id = `problem-${alert}-${alarm?.kind}-${view}`;
  return disclosure(id, { class: `problem ${severity}` }, summary, body, index < OPEN_PROBLEMS);
}

function when({ severity, start, alarm }) {
  const byClock = status.history.by === "time" && start.time != null;
  const parts = [
    severity,
    (alarm || byClock) && `since ${moment(start)}`,
    byClock && !gone && `for ${duration(status.now - start.time)}`,
    alarm && clock(start.time) && `record ${count(start.records)}`,
    clock(alarm?.time) && Math.abs(alarm.time - start.time) > 60 && `event time ${clock(alarm.time)}`, // in a backlog
  ];
  return parts.filter(Boolean).join(" · ");
}

function effect({ alert, alarm, cause, accuracy_before: before, accuracy_lowest: lowest }) {
  const { estimated } = status.accuracy;
  if (cause === "transaction") return "Records behind it get no predictions.";
  if (isWait({ alert })) return status.role === "learner" ? "Nothing is learned." : "No predictions are made.";
  const ofModel = alarm || alert === "StreamcotAccuracyDown" || alert === "StreamcotViewBenched";
  if (!ofModel || estimated == null || before == null) return null;
  const points = Math.round(100 * (estimated - before));
  const change = points ? `${points < 0 ? "down" : "up"} ${counted(Math.abs(points), "point")}` : "no change";
  const worst = lowest != null && lowest < estimated - 0.01 && ` At its lowest, ${percent(lowest)}.`;
  return [`Accuracy is ${percent(estimated)}, and was ${percent(before)} before: ${change}.`, worst];
}

function moved({ shifts, columns }) {
  const shift = ({ column, before, after, unit }) => {
    const format = unit === "share" || unit === "missing" ? percent : figure;
    return named(column, `${unit} ${format(before)} → ${format(after)}`);
  };
  return shifts.length ? shifts.map(shift) : columns.join(", ");
}

const entries = () =>
  Object.entries(runbook).map(([alert, { severity, when, done, check, causes }]) =>
    disclosure(alert, null, [alert, quiet(` ${severity}`)], () =>
      facts([
        ["When", advice(when)],
        ["Already done", advice(done)],
        ["Check", advice(check)],
        ...Object.entries(causes).map(([cause, text]) => [h("code", cause), advice(text)]),
      ]),
    ),
  );

function openEntry(alert) {
  chosen.set("every-alert", true);
  choose(alert, true);
}

async function poll() {
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(response.statusText);
    status = { ...status, ...(await response.json()) }; // A daemon that is starting again has no figures yet.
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
