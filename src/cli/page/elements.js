// Making elements, and putting numbers into words.

// h("p.note", {title: "..."}, child, ...). A string always becomes a text node, so no name is ever read as markup.
function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  for (const item of content.flat(Infinity)) {
    if (item instanceof Node || typeof item === "string") {
      element.append(item);
    } else if (item && typeof item === "object") {
      const { style, ...properties } = item;
      Object.assign(element, properties);
      Object.assign(element.style, style);
    }
  }
  return element;
}

const code = (name) => h("code", String(name));
const joined = (items, separator) => items.flatMap((item, i) => (i ? [separator, item] : [item]));
const grouped = new Intl.NumberFormat("en-US").format;
const compact = new Intl.NumberFormat("en-US", { notation: "compact" }).format;
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const shapeText = (shape) => shape?.join("×") || "scalar";
const fileName = (path) => path.replace(/\/+$/, "").replace(/^.*\//s, "");
const cssShare = (share) => `${100 * share}%`;

// Names in a model differ at their ends.
function shortened(name, limit) {
  const characters = [...name];
  return characters.length > limit ? `…${characters.slice(1 - limit).join("")}` : name;
}

// What is not finite comes as a string, which Number understands.
function real(value, digits = 3) {
  const number = Number(value);
  if (!Number.isFinite(number)) return String(number).replace("Infinity", "∞");
  const rounded = Number(number.toPrecision(digits));
  const isExtreme = rounded !== 0 && (Math.abs(rounded) < 1e-3 || Math.abs(rounded) >= 10 ** Math.max(digits, 6));
  return isExtreme ? rounded.toExponential() : String(rounded);
}

// Never rounds some to none, or most to all.
function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share > 0.999 && share < 1 ? ">99.9%" : `${Number((100 * share).toFixed(1))}%`;
}

function times(ratio) {
  if (ratio < 1) return `${real(100 * ratio, 2)}%`;
  return `${ratio < 1e9 ? grouped(Number(ratio.toPrecision(3))) : real(ratio, 2)}×`;
}

function powerOfTen(exponent) {
  const words = ["0.1%", "1%", "10%", "bound", "10×", "100×"];
  return words[exponent + 3] ?? ["10", h("sup", String(exponent)), "×"];
}

// Pairs of a label and its content; those without content are left out.
function facts(pairs) {
  return h("dl.facts", pairs.map(([label, content]) => (content ? h("div", h("dt", label), h("dd", content)) : null)));
}

// A column is {title, cell(row), classes}.
function table(columns, body) {
  const head = h("tr", columns.map((column) => h(`th${column.classes ?? ""}`, column.title)));
  return h(".scroller", h("table", h("thead", head), body));
}

function tableRow(columns, row) {
  return h("tr", columns.map((column) => h(`td${column.classes ?? ""}`, column.cell(row))));
}

// Draws one batch of a long list at a time, so that the page stays quick whatever its length.
function batchedList(container, draw, batch) {
  let items = [];
  let first = 0;
  const turnBy = (count) => () => {
    drawFrom(first + count);
    container.closest("section").scrollIntoView();
  };
  const previous = h("button", { onclick: turnBy(-batch) }, "Previous");
  const next = h("button", { onclick: turnBy(batch) }, "Next");
  const range = h("span.faint");
  const pager = h("nav.pager", previous, range, next);

  function drawFrom(index) {
    first = index;
    const end = Math.min(first + batch, items.length);
    container.replaceChildren(...items.slice(first, end).map(draw));
    range.textContent = `${grouped(first + 1)}–${grouped(end)} of ${grouped(items.length)}`;
    pager.hidden = items.length <= batch;
    previous.disabled = first === 0;
    next.disabled = end === items.length;
  }

  function show(list) {
    items = list;
    drawFrom(0);
  }

  function reveal(index) {
    drawFrom(index - (index % batch));
    const element = container.children[index - first];
    document.querySelector(".chosen")?.classList.remove("chosen");
    element.classList.add("chosen");
    element.scrollIntoView({ block: "center" });
  }

  return { pager, show, reveal };
}

// An element with a `tip` shows those lines beside the pointer.
function followPointerWithTips() {
  const tooltip = h(".tooltip", { hidden: true });
  document.body.append(tooltip);
  const follow = (event) => {
    const lines = event.target.tip;
    tooltip.hidden = !lines;
    if (!lines) return;
    tooltip.replaceChildren(...lines.map((line) => h("div", line)));
    const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tooltip.offsetWidth - 8);
    Object.assign(tooltip.style, { left: `${Math.max(left, 8)}px`, top: `${event.clientY + 18}px` });
  };
  document.addEventListener("pointermove", follow);
  document.addEventListener("scroll", follow);
}
