// The tables and lists below the chart, which help to find a cause.

/** The name is isolated, so that one in a right-to-left script leaves the rest in order. */
const named = (name, text) => h("div", null, h("bdi", null, name), ": ", text);

function past(episodes) {
  const { by } = status.history;
  const show =
    ({ start, end }) =>
    () => {
      const margin = Math.max(end[by] - start[by], by === "time" ? 30 : 1000);
      zoomTo(start[by] - margin, end[by] + margin);
      document.getElementById("chart").parentElement.scrollIntoView();
    };
  const lasted = ({ start, end }) => end[by] - (start[by] ?? end[by]);
  return table(
    "past alarms",
    [
      {
        heading: "What",
        value: (e) => `${e.title} ${e.detail}`,
        show: (_, e) => [
          h("strong", null, e.alarm ? `${e.alarm.kind} alarm` : e.title),
          h("p", null, e.detail, " ", e.alarm?.action),
          e.alarm?.shifts.length > 0 &&
            disclosure(`moved-${e.alert}-${e.view}-${e.start.records}`, null, "Moved most", () => moved(e.alarm)),
        ],
      },
      {
        heading: "Began",
        number: true,
        value: (e) => e.start[by],
        show: (_, e) =>
          h("button", { class: "plain", title: "Show it in the chart", onclick: show(e) }, moment(e.start)),
      },
      {
        heading: "Lasted",
        number: true,
        value: lasted,
        show: (span) => (by === "time" ? duration(span) : counted(span, "record")),
      },
      { heading: "Accuracy before", number: true, value: (e) => e.accuracy_before, show: percent },
      { heading: "At its lowest", number: true, value: (e) => e.accuracy_lowest, show: percent },
      { heading: "Why it ended", value: (e) => e.outcome },
    ],
    episodes,
    5,
  );
}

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
      : h("div", null, read_as, gaps(missing)),
  );
}

function views(rows) {
  const alarms = (name) =>
    status.problems.filter(({ view, alarm }) => view === name && alarm).map(({ alarm }) => alarm);
  const trouble = ({ name, state }) => alarms(name).length + (state !== "serving");
  const state = (text, row) => (trouble(row) ? h("strong", { class: "warning" }, text) : text);
  const lastMove = ({ name }) =>
    [...status.problems, ...status.past].find(({ view, alarm }) => view === name && alarm?.columns.length);
  const shifts = (text, row) =>
    text &&
    disclosure(`moved-${row.name}`, null, `at ${moment(lastMove(row).start)}`, () => moved(lastMove(row).alarm));
  return table(
    "views",
    [
      { heading: "View", value: (row) => row.name },
      {
        heading: "State",
        value: (row) => [row.state, ...alarms(row.name).map(({ kind }) => `${kind} alarm`)].join(", "),
        show: state,
      },
      { heading: "Read as", value: (row) => row.read.map(({ read_as }) => read_as).join("; "), show: readAs },
      rows.some(lastMove) && {
        heading: "Moved most",
        value: (row) => lastMove(row)?.alarm.columns.join(", ") ?? "",
        show: shifts,
      },
      column("Present", "present", percent),
      column("Drift", "drift", decimal),
      column("Disagrees", "disagreement", percent),
      rows.some(({ weight }) => weight < 1) && column("Weight", "weight", wholePercent),
      column("Pseudo-labels right", "pseudo_label_precision", percent),
    ].filter(Boolean),
    rows.toSorted((a, b) => trouble(b) - trouble(a)),
  );
}

function classes(rows) {
  const takenFor = (_, row) =>
    row.taken_for.map(([name, n], i) => [
      i > 0 && ", ",
      h("bdi", null, name),
      h("span", { class: "quiet" }, `\u00a0×${count(n)}`),
    ]);
  return [
    h(
      "p",
      { class: "quiet" },
      "Recent labels, held against what was served. The classes that cause the most errors come first.",
    ),
    table(
      "classes",
      [
        { heading: "Class", value: (row) => row.name },
        column("Share of errors", "errors", percent),
        column("Labels", "labels", count),
        column("Right", "right", count),
        column("Recall", "recall", percent),
        column("Precision", "precision", percent),
        status.role !== "learner" && column("Served", "served", count),
        { heading: "Taken for", value: (row) => row.taken_for[0]?.[0] ?? "", show: takenFor },
      ].filter(Boolean),
      rows,
    ),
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
    ["Held until the first default labels are due", some(labels.held)],
    ...byKind(
      labels.unjoined,
      (reason) => ["Not joined: ", h("code", null, reason)],
      (reason) => ["Check: ", advice(causes[reason] ?? "The log.")],
    ),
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

function methods(weights) {
  const ranked = Object.entries(weights).sort((a, b) => b[1] - a[1]);
  return pairs(ranked.map(([name, weight]) => [name, percent(weight)]));
}
