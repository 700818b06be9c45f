// Building elements, and updating the page in place. Strings only ever become text nodes or attribute values.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "g", "path", "line", "rect", "text"]);
const FIRST_ROWS = 10;

/** What the reader has opened, sorted, typed and ticked, by the id of the control. It outlives every update. */
const chosen = new Map();

function choose(id, value) {
  chosen.set(id, value);
  draw();
}

const isShown = (value) => value != null && value !== false && value !== "";
const toNode = (child) => (child instanceof Node ? child : new Text(child));
const nodes = (children) => [children].flat(Infinity).filter(isShown).map(toNode);

/** An element, from its tag, its attributes if it has any, and its children. */
function h(tag, ...children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const node = SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  node.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = node.handlers[name] = value;
    else if (isShown(value)) node.setAttribute(name, value);
  }
  node.append(...nodes(children));
  return node;
}

const button = (onclick, text, attributes) => h("button", { onclick, ...attributes }, text);
const warning = (text) => h("strong", { class: "warning" }, text);
const quiet = (text) => h("span", { class: "quiet" }, text);

/** Give `parent` these children, keeping the nodes that it has, and with them focus, selection and scrolling. */
function fill(parent, children) {
  const fresh = nodes(children);
  const ids = new Set(fresh.map((node) => node.id));
  for (const old of [...parent.children]) if (old.id && !ids.has(old.id)) old.remove();
  let next = parent.firstChild;
  for (const node of fresh) {
    if (next?.nodeName === node.nodeName && next.id === node.id) {
      update(next, node);
      next = next.nextSibling;
    } else parent.insertBefore(node, next);
  }
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}

function update(old, node) {
  if (node instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name in { ...old.handlers, ...node.handlers }) old[name] = node.handlers[name] ?? null;
  old.handlers = node.handlers;
  if (node.type === "checkbox") old.checked = node.checked;
  if (node.type === "range") old.value = node.value;
  fill(old, [...node.childNodes]);
}

function disclosure(id, attributes, summary, body, openAtFirst = false) {
  const open = chosen.get(id) ?? openAtFirst;
  const ontoggle = (event) => event.target.open !== open && choose(id, event.target.open);
  return h("details", { id, open, ontoggle, ...attributes }, h("summary", summary), open && body());
}

/** The terms and descriptions of a list, without the pairs that have nothing to say. */
const pairs = (entries) =>
  entries
    .filter((entry) => entry && nodes(entry[1]).length)
    .map(([term, value, note]) => [h("dt", term), h("dd", value), note && h("dd", { class: "whole quiet" }, note)]);

/**
 * A table that sorts by any column. A long one shows its first rows, and can be searched.
 * A column has a `heading`, a `value` of each row to sort and search by, and may have `show` and `number`.
 */
function table(id, columns, rows, first = FIRST_ROWS) {
  const [by, direction] = chosen.get(`${id}-sort`) ?? [];
  const query = chosen.get(`${id}-search`)?.toLowerCase() ?? "";
  const all = chosen.get(`${id}-all`);
  const found = rows.filter((row) => columns.some((c) => !c.number && `${c.value(row)}`.toLowerCase().includes(query)));
  const sorter = columns.find((column) => column.heading === by);
  if (sorter) found.sort((a, b) => compare(sorter.value(a), sorter.value(b), direction));

  const heading = ({ heading, number }) => {
    const onclick = () => choose(`${id}-sort`, [heading, heading === by ? -direction : number ? -1 : 1]);
    const sorted = heading === by && (direction > 0 ? "ascending" : "descending");
    const sorts = button(onclick, heading, { class: "plain" });
    return h("th", { scope: "col", class: number && "number", "aria-sort": sorted }, sorts);
  };
  const cell = (row, { heading, number, value, show }) =>
    h("td", { class: number && "number", "data-heading": heading }, show ? show(value(row), row) : value(row));
  const cells = (row) => columns.map((column) => cell(row, column));
  const shown = (all ? found : found.slice(0, first)).map((row) => h("tr", cells(row)));
  const oninput = (event) => choose(`${id}-search`, event.target.value);
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": `Search ${id}`, oninput });
  const offer = all ? `Show the first ${first}` : `Show all ${count(found.length)}`;
  const more = found.length > first && button(() => choose(`${id}-all`, !all), offer);
  const head = h("thead", h("tr", columns.map(heading)));
  return [
    (rows.length > first || query) && h("div", { id: `${id}-controls`, class: "controls" }, search, more),
    h("table", { id: `${id}-table`, class: "stacked", "aria-label": id }, head, h("tbody", shown)),
  ];
}

const collator = new Intl.Collator(undefined, { numeric: true });

/** Unknown values come last in either direction. */
function compare(a, b, direction) {
  if (a == null || b == null) return (a == null) - (b == null);
  return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
}
