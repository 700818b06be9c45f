// Numbers and times as text. Times are Unix seconds, and are shown in the reader's zone.

const orDash = (format) => (value) => (value == null ? "–" : format(value));
const numbers = (options) => orDash(new Intl.NumberFormat("en", options).format);
const count = numbers({ maximumFractionDigits: 0 });
const compact = numbers({ notation: "compact" });
const figure = numbers({ maximumSignificantDigits: 3 });
const percent = numbers({ style: "percent", minimumFractionDigits: 1 });
const wholePercent = numbers({ style: "percent" });
const decimal = numbers({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

/** An event time can be any number, and one that is no date is left out. */
function dates(options) {
  const { format } = new Intl.DateTimeFormat("sv", options); // Swedish dates are ISO dates.
  return (time) => (time != null && Math.abs(time) < 1e12 ? format(time * 1000) : "");
}
const day = dates({ dateStyle: "short" });
const minute = dates({ timeStyle: "short" });
const second = dates({ timeStyle: "medium" });
const clock = (time) => (day(time) === day(Date.now() / 1000) ? second(time) : `${day(time)} ${second(time)}`.trim());
const zone = new Intl.DateTimeFormat("en", { timeZoneName: "short" })
  .formatToParts()
  .find((part) => part.type === "timeZoneName").value;

function duration(seconds) {
  const [size, unit] = [
    [86400, "days"],
    [3600, "h"],
    [60, "min"],
  ].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${count(Math.max(seconds, 0) / size)} ${unit}`;
}

/** The runbook's own text, with its `code` and [links](…). Other pages of the manual are only named. */
const advice = (markdown, view) =>
  markdown
    .replace(/\[(.+?)\]\(([^#)]*).*?\)/g, (_, text, page) => (page ? `${text} (docs/${page})` : text))
    .split("`")
    .map((part, i) => (i % 2 ? h("code", withView(part, view)) : part));

/** The `accept` command for a view, whose name is quoted for a POSIX shell and never taken for an option. */
function withView(code, view) {
  if (view === undefined || code !== "streamcot accept VIEW --state DIR") return code;
  if (view === null) return "streamcot accept --state DIR";
  const word = /^[\w./-]+$/.test(view) ? view : `'${view.split("'").join("'\\''")}'`;
  return view.startsWith("-") ? `streamcot accept --state DIR -- ${word}` : `streamcot accept ${word} --state DIR`;
}

/** Cuts long names, keeping of each its start and the place where it parts from the name most like it. */
function shortener(names) {
  const shared = (a, b) => (a === b ? 0 : [...a, null].findIndex((letter, i) => letter !== b[i]));
  const spelled = names.map((name) => [...name]);
  const cuts = spelled.map((letters) => {
    if (letters.length <= 40) return letters.join("");
    const parts = Math.max(...spelled.map((other) => shared(letters, other)));
    const from = parts < 14 ? letters.length - 18 : Math.min(Math.max(parts - 6, 14), letters.length - 18);
    const rest = from + 18 < letters.length ? "…" : "";
    return [...letters.slice(0, 14), "…", ...letters.slice(from, from + 18), rest].join("");
  });
  return (name) => (new Set(cuts).size === names.length ? cuts[names.indexOf(name)] : name);
}
