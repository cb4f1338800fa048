// The header, the tokenizations, and the decoder's predictions at each layer.

function drawHeader() {
  const { model, source, target } = data;
  document.title = source.text;
  getElement("source").append(source.text);
  getElement("target").append(target.text);
  getElement("model").append(
    `${model.name} · ${model.num_layers} + ${model.num_decoder_layers} layers of ` +
      `${model.num_heads} heads · ${data.isForced ? "forced" : "greedy"} translation` +
      (data.prefix ? ` · prefix “${data.prefix.trim()}”` : ""),
  );
  const notice = `The translation is truncated at ${target.pieces.length} pieces.`;
  if (data.isTruncated) getElement("notice").append(notice);
}

function drawTokenizations() {
  for (const [side, tokenizations] of Object.entries(data.tokenizations)) {
    tokenizations.forEach(({ vocabulary, pieces, ungrouped, decoded }, row) => {
      const notes = [];
      if (ungrouped !== decoded) notes.push(`before Word Regrouping: ${ungrouped}`);
      if (notes.length || decoded !== data[side].text) notes.push(`decodes to: ${decoded}`);
      getElement("tokenizations").append(
        createHtml("tr", { class: row ? "" : "first" },
          createHtml("th", { class: "side" }, row ? "" : side),
          createHtml("th", {}, vocabulary),
          createHtml("th", { class: "count" }, `${pieces.length} pieces`),
          createHtml("td", {},
            pieces.map(createChip), notes.map((note) => createHtml("p", { class: "note" }, note))),
        ),
      );
    });
  }
}

function describePrediction(piece, { probability, rank, topPieces }) {
  const rows = topPieces.map(([other, value]) => [other, formatPercent(value)]);
  return [`${piece}: ${formatPercent(probability)}, rank ${formatInteger(rank)}`, ...rows];
}

function drawPredictions() {
  data.lens.at(-1).forEach((prediction, position) => {
    const piece = data.target.pieces[position];
    const bar =
      `linear-gradient(90deg, var(--blue) ${100 * prediction.probability}%, var(--rule) 0)`;
    const alternatives =
      prediction.topPieces.filter(([alternative]) => alternative !== piece).slice(0, 2);
    const card = createHtml("div", { class: "prediction" },
      createHtml("div", {},
        createChip(piece), createHtml("small", {}, formatPercent(prediction.probability))),
      createHtml("div", { class: "bar", style: `background: ${bar}` }),
      alternatives.map(([alternative, probability]) =>
        createHtml("div", { class: "alternative" },
          renderPiece(alternative), formatPercent(probability))),
    );
    attachTooltip(card, () => describePrediction(piece, prediction));
    getElement("predictions").append(card);
  });
}

function drawLens() {
  const { pieces } = data.target;
  const rows = data.lens.map((predictions, depth) => {
    const cells = predictions.map((prediction, position) => {
      const [best, probability] = prediction.topPieces[0];
      const style = prediction.rank === 1
        ? getCellStyle(BLUE, 0.15 + 0.85 * probability)
        : getCellStyle(GRAY, 0.35 * probability);
      const cell = createHtml("td", { style }, renderPiece(best));
      return attachTooltip(cell, () => describePrediction(pieces[position], prediction));
    });
    return createHeatmapRow(formatDepth(depth), cells);
  });
  const createHeaderRow = (label, row) =>
    createHeatmapRow(label, row.map((piece) => createHtml("th", {}, createChip(piece))));
  getElement("lens-table").append(
    createHeaderRow("input", decoderInputs), ...rows, createHeaderRow("output", pieces),
  );
}

drawHeader();
drawTokenizations();
drawPredictions();
drawLens();
