// DOM builders. Text enters the page only as text nodes, so it cannot become markup.

const BIDI_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;
const INITIAL_LIST_LENGTH = 10;
const LIST_LENGTH_INCREMENT = 200;

const $ = (selector) => document.querySelector(selector);

// Replace the children of `node`. Arrays are flattened, and falsy values other than 0 are skipped.
function setChildren(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) node.append(String(child).replace(BIDI_CONTROLS, "\ufffd"));
  }
  return node;
}

function initializeElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return setChildren(node, children);
}

function html(tag, attributes, ...children) {
  const node = initializeElement(document.createElement(tag), attributes, children);
  // Otherwise Back restores a control's old value without an event, and the plan disagrees with it.
  if (tag === "input" || tag === "select") node.autocomplete = "off";
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return initializeElement(node, attributes, children);
}

const createPlaceholder = (text) => html("p", { class: "empty" }, text);
const createCell = (...children) => html("td", null, children);
const createNumberCell = (...children) => html("td", { class: "number" }, children);
const createHeader = (title) => html("th", { scope: "col" }, title);
const createNumberHeader = (title) => html("th", { scope: "col", class: "number" }, title);
const createDefinition = (term, value) => [html("dt", null, term), html("dd", null, value)];
const createEffectValue = (estimate) =>
  html("b", { class: getSignClass(estimate) }, formatPoints(estimate.value));

function createGradeBadge(grade) {
  const title = data.grades[grade] ?? "a person decided this, so no grade applies";
  return html("span", { class: `grade ${grade ?? "none"}`, title }, grade ?? "by hand");
}

function createTable(headers, rows) {
  const head = html("thead", null, html("tr", null, headers));
  return html("div", { class: "scroll" }, html("table", null, head, html("tbody", null, rows)));
}

// Render the first items with `renderItems`, and a button that shows more.
function createExpandableList(items, renderItems) {
  const container = html("div", { tabindex: -1 });
  const showItems = (visibleCount) => {
    const hiddenCount = items.length - visibleCount;
    const onclick = () => {
      showItems(visibleCount + LIST_LENGTH_INCREMENT);
      (container.querySelector(":scope > button") ?? container).focus({ preventScroll: true });
    };
    setChildren(
      container,
      renderItems(items.slice(0, visibleCount)),
      hiddenCount > 0 &&
        html("button", { onclick }, `Show more (${formatNumber(hiddenCount)} left)`),
    );
  };
  showItems(INITIAL_LIST_LENGTH);
  return container;
}
