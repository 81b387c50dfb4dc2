// The page: the verdict, and then the evidence.

const INPUTS_LISTED = 3;

const otherSide = (report) => report.runtime ?? (report.against === "reference" ? "the reference" : report.against);

function headline({ faults, ...report }) {
  if (faults.length === 0) {
    const verb = failed(report) ? "differs from" : "agrees with";
    return [code(fileName(report.model)), ` ${verb} ${fileName(otherSide(report))}`];
  }
  const first = code(shortened(mainName(faults[0]), 60));
  if (faults[0].cause === "drift") return ["No layer is wrong, but rounding adds up in ", first];
  if (faults.length > 1) return [`${grouped(faults.length)} faults, the first at `, first];
  const culprit = { assay: otherSide(report), runtime: "Assay" }[faults[0].agrees_with_reference];
  return [culprit ? `${culprit} is wrong at ` : "The results differ at ", first];
}

function inputsText({ inputs, samples }) {
  if (samples) return [`${counted(samples.count, "sample")} from `, code(samples.source)];
  const input = ({ name, dtype, shape, file }) => [
    code(name),
    h("span.faint", ` ${dtype} ${shapeText(shape)}, ${file ? `from ${fileName(file)}` : "random"}`),
  ];
  const rest = inputs.length - INPUTS_LISTED;
  const listed = joined(inputs.slice(0, INPUTS_LISTED).map(input), "; ");
  return inputs.length > 0 && [listed, rest > 0 && ` and ${rest} more`];
}

function header(report) {
  const { samples } = report;
  const verdict = h(failed(report) ? "span.verdict.wrong" : "span.verdict", report.verdict.toUpperCase());
  return h("header", h("h1", verdict, h("span", headline(report))), report.summary && h("p", report.summary), facts([
    ["Model", code(report.model)],
    ["Against", report.runtime ?? code(report.against)],
    ["Device", report.device],
    ["On the host", report.host_steps > 0 && counted(report.host_steps, "step")],
    ["Inputs", inputsText(report)],
    ["Samples that differ", samples && `${grouped(samples.differing)} of ${grouped(samples.count)}`],
    ["Top-1 agreement", samples?.top1_agreement !== undefined && percent(samples.top1_agreement)],
    ["Worst sample", samples?.worst && code(samples.worst)],
    ["Outputs differ by", report.output_error > 0 && `${errorText(report.output_error)} of their RMS`],
    ["Faults may have been missed", report.gap],
  ]));
}

function footer({ version, backend, isa, device, threads, covered_count: covered, node_count: nodes }) {
  const engine = device ?? `${isa}, ${counted(threads, "thread")}`;
  return h("footer",
    `Assay ${version}, on the ${backend} back end (${engine}).`,
    covered !== undefined && ` The steps cover ${grouped(covered)} of the model's ${counted(nodes, "node")}.`);
}

function drawPage(report) {
  const { steps, faults } = report;
  const noun = report.outputs_only ? "output" : "step";
  steps.forEach((step, index) => (step.number = index + 1));
  faults.forEach((fault, index) => steps[fault.step] && (steps[fault.step].fault ??= index));

  const { element: faultCards, showFault } = faultsSection(faults, noun, otherSide(report));
  const { element: stepTable, showStep } = stepsSection(steps, noun, showFault);
  const choose = (step) => (step.fault === undefined ? showStep(step.number - 1) : showFault(step.fault));
  document.title = `${report.verdict.toUpperCase()}: ${fileName(report.model)} · Assay`;
  document.body.append(h("main",
    header(report),
    steps.length > 1 && h("section.card", { id: "network" }, networkChart(steps, noun, choose)),
    faults.length > 0 && faultCards,
    report.ranking?.length > 0 && rankingSection(report.ranking, report.ranked),
    steps.length > 0 && stepTable,
    footer(report)));
  followPointerWithTips();
}

drawPage({ steps: [], faults: [], inputs: [], ...JSON.parse(document.getElementById("report").textContent) });
