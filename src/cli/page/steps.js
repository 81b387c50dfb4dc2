// What is said of a step or a fault, and the table of all steps.

const STEPS_IN_A_BATCH = 100;
const FEWEST_TO_FILTER = 8;

const failed = (step) => step.verdict === "fail";
const mainName = (step) => step.main_node ?? step.nodes?.[0] ?? step.tensor ?? step.output ?? "unnamed";
const mainOperator = (step) => step.operators?.[Math.max(step.nodes.indexOf(step.main_node), 0)] ?? "";
// Two models both run on the reference, which is not worth telling.
const kernelOf = (step) => !step.counterpart_nodes && step.kernel + (step.on_host ? " (host)" : "");

// A step may fail without a figure, as when shapes differ.
function ratioOf(step) {
  const ratio = Number(step.max_ratio ?? 0);
  return failed(step) && !(ratio > 0) ? Infinity : ratio;
}

function ratioText(step) {
  const ratio = ratioOf(step);
  if (step.max_ratio === undefined) return "";
  if (ratio === Infinity) return Number(step.max_ratio) ? "unbounded" : "mismatch";
  return ratio === 0 ? "exact" : times(ratio);
}

function nodesCell(step) {
  const others = (step.nodes?.length ?? 0) - 1;
  return [code(mainName(step)), others > 0 && h("span.faint", { title: step.nodes.join("\n") }, ` +${others}`)];
}

function stepColumns(steps, showFault) {
  const outcome = (step) =>
    failed(step) && step.fault !== undefined
      ? h("button.badge.wrong", { onclick: () => showFault(step.fault), title: "Show this fault" }, "fail")
      : h(failed(step) ? "span.badge.wrong" : "span.badge", step.verdict);
  return [
    { title: "#", classes: ".number.faint", cell: (step) => String(step.number) },
    { title: "Verdict", cell: outcome },
    { title: "Node", classes: ".name", cell: nodesCell },
    steps.some(mainOperator) && { title: "Operator", classes: ".optional", cell: mainOperator },
    steps.some(kernelOf) && { title: "Kernel", classes: ".optional.faint", cell: kernelOf },
    steps.some((step) => step.counterpart_nodes) && {
      title: "In the other model",
      classes: ".name.optional.faint",
      cell: (step) => nodesCell({ nodes: step.counterpart_nodes, main_node: step.counterpart_nodes.at(-1) ?? "" }),
    },
    steps.some((step) => step.sample) && {
      title: "Worst sample",
      classes: ".optional.faint",
      cell: (step) => ratioOf(step) > 0 && shortened(fileName(step.sample), 28),
    },
    { title: "Largest error", classes: ".number.optional", cell: (step) => real(step.max_error ?? 0) },
    { title: "Error / bound", classes: ".number", cell: ratioText },
  ].filter(Boolean);
}

function searchText(step) {
  return [step.nodes, step.operators, step.counterpart_nodes, step.kernel, step.on_host ? "(host)" : "", step.tensor]
    .flat().join("\n").toLowerCase();
}

function stepsSection(steps, noun, showFault) {
  const columns = stepColumns(steps, showFault);
  const body = h("tbody");
  const list = batchedList(body, (step) => tableRow(columns, step), STEPS_IN_A_BATCH);
  const texts = steps.map(searchText);
  const placeholder = "Filter by node, operator or kernel";
  const search = h("input", { type: "search", placeholder, ariaLabel: placeholder });
  const onlyFaults = h("input", { type: "checkbox" });
  const worstFirst = h("input", { type: "checkbox" });
  const tally = h("span.faint.tally", { role: "status" });

  function update() {
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = (text) => words.every((word) => text.includes(word));
    const chosen = steps.filter((step, i) => (failed(step) || !onlyFaults.checked) && matches(texts[i]));
    if (worstFirst.checked) chosen.sort((a, b) => ratioOf(b) - ratioOf(a) || 0);
    const part = chosen.length < steps.length ? `${grouped(chosen.length)} of ` : "";
    tally.textContent = part + counted(steps.length, noun);
    list.show(chosen);
  }

  function showStep(index) {
    search.value = "";
    onlyFaults.checked = worstFirst.checked = false;
    update();
    list.reveal(index);
  }

  update();
  const switches = [steps.some(failed) && h("label", onlyFaults, "Faults only"), h("label", worstFirst, "Worst first")];
  const hidden = steps.length < FEWEST_TO_FILTER;
  const controls = h(".controls", { oninput: update, hidden }, search, switches, tally);
  const card = h(".card", controls, table(columns, body), list.pager);
  return { element: h("section", { id: "steps" }, h("h2", noun === "step" ? "Steps" : "Outputs"), card), showStep };
}
