// The tables and lists below the chart, which help to find a cause.

/** The name is isolated, so that one in a right-to-left script leaves the rest in order. */
const named = (name, text) => h("div", h("bdi", name), ": ", text);

function past(episodes) {
  const { by } = status.history;
  const show = ({ start, end }) => {
    const margin = Math.max(end[by] - start[by], by === "time" ? 30 : 1000);
    zoomTo(start[by] - margin, end[by] + margin);
    document.getElementById("chart").parentElement.scrollIntoView();
  };
  const lasted = ({ start, end }) => end[by] - (start[by] ?? end[by]);
  const what = (_, { alarm, alert, view, start, title, detail }) => [
    h("strong", alarm ? `${alarm.kind} alarm` : title),
    h("p", detail, " ", alarm?.action),
    alarm?.shifts.length > 0 && shifts(`moved-${alert}-${view}-${start.records}`, "Moved most", alarm),
  ];
  const began = (_, e) => button(() => show(e), moment(e.start), { class: "plain", title: "Show it in the chart" });
  const columns = [
    { heading: "What", value: (e) => `${e.title} ${e.detail}`, show: what },
    { heading: "Began", number: true, value: (e) => e.start[by], show: began },
    { heading: "Lasted", number: true, value: lasted, show: by === "time" ? duration : (n) => counted(n, "record") },
    column("Accuracy before", "accuracy_before", percent),
    column("At its lowest", "accuracy_lowest", percent),
    { heading: "Why it ended", value: (e) => e.outcome },
  ];
  return table("past alarms", columns, episodes, 5);
}

const shifts = (id, summary, alarm) => disclosure(id, null, summary, () => moved(alarm));
const column = (heading, key, show) => ({ heading, number: true, value: (row) => row[key], show });

function readAs(_, { name, read }) {
  const gaps = (share) => share > 0 && `, ${share < 0.001 ? "under 0.1%" : percent(share)} missing`;
  const line = (column) => named(column.name, [column.read_as, gaps(column.missing)]);
  return read.map(({ read_as, missing, columns, rare_columns }, i) =>
    columns.length
      ? disclosure(`read-${i}-${name}`, null, read_as, () => [
          columns.map(line),
          rare_columns > 0 && `and ${count(rare_columns)} that few records have`,
        ])
      : h("div", read_as, gaps(missing)),
  );
}

function views(rows) {
  const alarms = (name) =>
    status.problems.filter(({ view, alarm }) => view === name && alarm).map(({ alarm }) => alarm);
  const trouble = ({ name, state }) => alarms(name).length + (state !== "serving");
  const state = (text, row) => (trouble(row) ? warning(text) : text);
  const lastMove = ({ name }) =>
    [...status.problems, ...status.past].find(({ view, alarm }) => view === name && alarm?.columns.length);
  const movedColumns = (row) => lastMove(row)?.alarm.columns.join(", ") ?? "";
  const move = (text, row, last = lastMove(row)) =>
    text && shifts(`moved-${row.name}`, `at ${moment(last.start)}`, last.alarm);
  const states = (row) => [row.state, ...alarms(row.name).map(({ kind }) => `${kind} alarm`)].join(", ");
  const columns = [
    { heading: "View", value: (row) => row.name },
    { heading: "State", value: states, show: state },
    { heading: "Read as", value: (row) => row.read.map(({ read_as }) => read_as).join("; "), show: readAs },
    rows.some(lastMove) && { heading: "Moved most", value: movedColumns, show: move },
    column("Present", "present", percent),
    column("Drift", "drift", decimal),
    column("Disagrees", "disagreement", percent),
    rows.some(({ weight }) => weight < 1) && column("Weight", "weight", wholePercent),
    column("Pseudo-labels right", "pseudo_label_precision", percent),
  ];
  const ranked = rows.toSorted((a, b) => trouble(b) - trouble(a));
  return table("views", columns.filter(Boolean), ranked);
}

function classes(rows) {
  const takenFor = (_, row) =>
    row.taken_for.map(([name, n], i) => [i > 0 && ", ", h("bdi", name), quiet(`\u00a0×${count(n)}`)]);
  const columns = [
    { heading: "Class", value: (row) => row.name },
    column("Share of errors", "errors", percent),
    column("Labels", "labels", count),
    column("Right", "right", count),
    column("Recall", "recall", percent),
    column("Precision", "precision", percent),
    status.role !== "learner" && column("Served", "served", count),
    { heading: "Taken for", value: (row) => row.taken_for[0]?.[0] ?? "", show: takenFor },
  ];
  const note = "Recent labels, held against what was served. The classes that cause the most errors come first.";
  return [h("p", { class: "quiet" }, note), table("classes", columns.filter(Boolean), rows)];
}

const some = (n) => n > 0 && count(n);
const byKind = (counts, term, note) => Object.entries(counts).map(([kind, n]) => [term(kind), some(n), note?.(kind)]);

function labels(labels) {
  const check = (reason) => ["Check: ", advice(runbook.StreamcotLabelsUnjoined.causes[reason] ?? "The log.")];
  return pairs([
    ["Read", count(labels.read)],
    polls && ["Read in the last hour", count(labels.read_last_hour)],
    ["Learned", count(labels.learned)],
    ["Learned by default", some(labels.defaulted)],
    ["Repeated", some(labels.repeated)],
    ["Waiting for their records", some(labels.waiting)],
    ["Queued while their records are read again", some(labels.queued)],
    ["Held until the first default labels are due", some(labels.held)],
    ...byKind(labels.unjoined, (reason) => ["Not joined: ", h("code", reason)], check),
    ...byKind(labels.queries, (reason) => `Asked for: ${reason}`),
  ]);
}

function messages(messages) {
  return pairs([
    ["Read", count(messages.read)],
    ...byKind(messages.outcomes, (outcome) => ["of them ", h("code", outcome)]),
    ["Dead letters, whole or in part", count(sum(messages.dead_letters))],
    ...byKind(messages.dead_letters, (kind) => ["of kind ", h("code", kind)]),
    ["Aged out unread", some(messages.missed)],
    ...Object.entries(messages.lag).map(([topic, n]) => [`Not yet read on ${topic}`, count(n)]),
  ]);
}

function methods(weights) {
  const ranked = Object.entries(weights).sort((a, b) => b[1] - a[1]);
  return pairs(ranked.map(([name, weight]) => [name, percent(weight)]));
}
