// A card for each fault.

const FAULTS_IN_A_BATCH = 8;
const NODES_LISTED = 12;

function nodeList(names, operators) {
  if (!names?.length) return null;
  const node = (name, i) => [code(name), operators?.[i] && h("span.faint", ` ${operators[i]}`)];
  const rest = names.length - NODES_LISTED;
  return [joined(names.slice(0, NODES_LISTED).map(node), ", "), rest > 0 && ` and ${rest} more`];
}

function extentText(fault) {
  if (fault.comparable === false) return fault.where;
  if (!fault.count) return null;
  const notFinite = fault.not_finite ? `; ${grouped(fault.not_finite)} NaN or infinite` : "";
  const share = percent(fault.differing / fault.count);
  return `${grouped(fault.differing)} of ${grouped(fault.count)} (${share}), ${fault.where}${notFinite}`;
}

function faultFacts(fault, otherSide) {
  const sides = { assay: "Assay", runtime: otherSide, neither: "neither side" };
  const ratio = ratioOf(fault);
  const beyond = Number.isFinite(ratio) ? `, up to ${times(ratio)} the bound` : "";
  return facts([
    ["Nodes", fault.nodes?.length > 1 && nodeList(fault.nodes, fault.operators)],
    ["In the other model", nodeList(fault.counterpart_nodes)],
    ["Tensor", fault.tensor && [code(fault.tensor), fault.map && h("span.faint", ` ${shapeText(fault.map.shape)}`)]],
    [fault.comparable === false ? "Mismatch" : "Wrong elements", extentText(fault)],
    ["Largest error", fault.comparable && real(fault.max_error) + beyond],
    ["Worst sample", fault.sample && code(fault.sample)],
    ["Agrees with the reference", sides[fault.agrees_with_reference]],
    ["Guilty pass", fault.guilty_pass && code(fault.guilty_pass)],
    ["Guilty kernel", fault.guilty_kernel && code(fault.guilty_kernel)],
    ["Reduced case", fault.reduced && code(fault.reduced.command)],
  ]);
}

function worstElements(worst) {
  const columns = [
    { title: "Index", cell: (element) => `[${element.index.join(", ")}]` },
    { title: "Actual", classes: ".number", cell: (element) => real(element.actual, 9) },
    { title: "Expected", classes: ".number", cell: (element) => real(element.expected, 9) },
    { title: "Error", classes: ".number", cell: (element) => real(Math.abs(element.actual - element.expected)) },
    { title: "Allowed", classes: ".number", cell: (element) => real(element.allowed) },
  ];
  const body = h("tbody", worst.map((element) => tableRow(columns, element)));
  const title = worst.length > 1 ? `The ${worst.length} worst elements` : "The wrong element";
  return h("details", h("summary", title), table(columns, body));
}

function faultCard(fault, noun, otherSide) {
  const { map } = fault;
  const place = dotted(mainOperator(fault), `${noun} ${grouped(fault.step + 1)}`, kernelOf(fault));
  const title = h("h3", code(mainName(fault)), h("span.faint", place),
    fault.cause && h("span.badge.wrong", fault.cause.replaceAll("_", " ")));
  const figures = map && h(".figures",
    map.rows && planeFigure(map), map.across && stripFigure(map), histogramFigure(fault));
  return h("article.card.fault", title, fault.explanation && h("p.explanation", fault.explanation),
    faultFacts(fault, otherSide), figures, fault.worst?.length > 0 && worstElements(fault.worst));
}

function faultsSection(faults, noun, otherSide) {
  const cards = h("div");
  const list = batchedList(cards, (fault) => faultCard(fault, noun, otherSide), FAULTS_IN_A_BATCH);
  list.show(faults);
  const title = faults.length > 1 ? `${grouped(faults.length)} faults, in the order of the graph` : "The fault";
  return { element: h("section", { id: "faults" }, h("h2", title), cards, list.pager), showFault: list.reveal };
}
