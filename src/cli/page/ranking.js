// The layers of a quantised model, by the error that each causes at the outputs.

const LAYERS_IN_A_BATCH = 12;

function errorText(share) {
  if (!Number(share)) return "";
  if (share < 1e-5) return "<0.001%";
  return share < 10 ? `${(100 * share).toFixed(share < 0.001 ? 3 : 2)}%` : `${real(100 * share)}%`;
}

function rankingSection(layers, whole) {
  const largest = Math.max(...layers.map((layer) => Number(layer.error)).filter(Number.isFinite), Number.MIN_VALUE);
  const meter = (layer) => h(".meter", { style: { width: cssShare(Math.min(layer.error / largest, 1)) } });
  const name = (layer) => [nodesCell(layer), layer.explanation && h("p.faint", layer.explanation)];
  const columns = [
    { title: "Layer", classes: ".name", cell: name },
    { title: "Operator", classes: ".optional", cell: mainOperator },
    { title: "Alone", classes: ".number", cell: (layer) => errorText(layer.error) },
    { title: "", cell: meter },
    { title: "Its weights", classes: ".number.optional", cell: (layer) => errorText(layer.weights_error) },
    { title: "Its result", classes: ".number.optional", cell: (layer) => errorText(layer.result_error) },
    { title: "All but it", classes: ".number", cell: (layer) => errorText(layer.error_without) },
  ];
  const body = h("tbody");
  const list = batchedList(body, (layer) => tableRow(columns, layer), LAYERS_IN_A_BATCH);
  list.show(layers);
  const note = h("p.note",
    "The error at the outputs, relative to their RMS, with one layer quantised and the rest in float. ",
    `The whole model's is ${errorText(whole.error) || "0"}, in ${whole.part}, on ${counted(whole.samples, "sample")}.`);
  return h("section", { id: "ranking" }, h("h2", "Layers by their effect on the output"),
    h(".card", note, table(columns, body), list.pager));
}
