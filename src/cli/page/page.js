// The page: the verdict, and then the evidence.

const INPUTS_LISTED = 3;

const otherSide = (report) => report.runtime ?? (report.against === "reference" ? "the reference" : report.against);

function headline({ faults, ...report }) {
  if (faults.length === 0) {
    const verb = failed(report) ? "differs from" : "agrees with";
    return [code(fileName(report.model)), ` ${verb} ${fileName(otherSide(report))}`];
  }
  const first = code(shortened(mainName(faults[0]), 60));
  return faults.length === 1 ? ["The results differ at ", first] : [`${grouped(faults.length)} faults, the first at `, first];
}

function inputsText({ inputs, samples }) {
  if (samples) return [`${counted(samples.count, "sample")} from `, code(samples.source)];
  const input = ({ name, dtype, shape, file }) => [
    code(name),
    h("span.faint", ` ${dtype} ${shapeText(shape)}, ${file ? `from ${fileName(file)}` : "random"}`),
  ];
  const rest = inputs.length - INPUTS_LISTED;
  return inputs.length > 0 && [joined(inputs.slice(0, INPUTS_LISTED).map(input), "; "), rest > 0 && ` and ${rest} more`];
}

function header(report) {
  const { samples } = report;
  const verdict = h(failed(report) ? "span.verdict.wrong" : "span.verdict", report.verdict.toUpperCase());
  return h("header", h("h1", verdict, h("span", headline(report))), report.summary && h("p", report.summary), facts([
    ["Model", code(report.model)],
    ["Against", report.runtime ?? code(report.against)],
    ["Inputs", inputsText(report)],
    ["Samples that differ", samples && `${grouped(samples.differing)} of ${grouped(samples.count)}`],
    ["Top-1 agreement", samples?.top1_agreement !== undefined && percent(samples.top1_agreement)],
    ["Worst sample", samples?.worst && code(samples.worst)],
    ["Outputs differ by", report.output_error > 0 && `${errorText(report.output_error)} of their RMS`],
    ["Faults may have been missed", report.gap],
    ["Nodes covered", report.covered_count !== undefined && `${grouped(report.covered_count)} of ${grouped(report.node_count)}`],
  ]));
}

function footer(report) {
  const where = report.backend ? `, on the ${report.backend} back end (${report.isa}, ${counted(report.threads, "thread")})` : "";
  return h("footer", `Assay ${report.version}${where}.`, report.rule && ` The bound is ${report.rule.replace(/^the bound/, "that")}.`);
}

function drawPage(report) {
  const { steps, faults } = report;
  steps.forEach((step, index) => (step.number = index + 1));
  faults.forEach((fault, index) => steps[fault.step] && (steps[fault.step].fault ??= index));

  const { element: faultCards, showFault } = faultsSection(faults, otherSide(report));
  const { element: stepTable, showStep } = stepsSection(steps, showFault);
  const choose = (step) => (step.fault === undefined ? showStep(step.number - 1) : showFault(step.fault));
  document.title = `${report.verdict.toUpperCase()}: ${fileName(report.model)} · Assay`;
  document.body.append(h("main",
    header(report),
    steps.length > 1 && h("section.card", { id: "network" }, networkChart(steps, choose)),
    faults.length > 0 && faultCards,
    report.ranking?.length > 0 && rankingSection(report.ranking, report.ranked),
    steps.length > 0 && stepTable,
    footer(report)));
  followPointerWithTips();
}

drawPage({ steps: [], faults: [], inputs: [], ...JSON.parse(document.getElementById("report").textContent) });
