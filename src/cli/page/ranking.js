// The layers of a quantised model, by the error that each causes at the outputs.

const LAYERS_IN_A_BATCH = 12;

const errorText = (share) => (share === undefined || Number(share) === 0 ? "" : `${real(100 * share)}%`);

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
    `All together give ${real(100 * whole.error)}%, in ${whole.part}, on ${counted(whole.samples, "sample")}.`);
  return h("section", { id: "ranking" }, h("h2", "Layers by their effect on the output"),
    h(".card", note, table(columns, body), list.pager));
}
