// Position bias, residual stream magnitudes and embedding neighbors.

const FP16_MAX = 65504;
const STACKS = { encoder: "Encoder", decoder: "Decoder" };
const MAX_NEIGHBOR_ROWS = 40;

function drawPositionBias(stack) {
  const { offsets, heads } = data.positionBias[stack];
  const formatSigned = (number) =>
    (number > 0 ? `+${number}` : `${number}`.replace("-", "−"));
  const labels = offsets.map(([from, to], column) => {
    if (column === 0) return `… to ${formatSigned(to)}`;
    if (from === to) return formatSigned(from);
    return `${formatSigned(from)} to ${column === offsets.length - 1 ? "…" : formatSigned(to)}`;
  });
  const rows = heads.map((biases, head) => {
    // Softmax is shift-invariant, so each head's colors are centered on its median.
    const median = [...biases].sort((a, b) => a - b)[biases.length >> 1];
    const cells = biases.map((bias, column) => {
      const strength = Math.tanh(Math.abs(bias - median) / 6);
      const style = getCellStyle(bias > median ? BLUE : ORANGE, strength);
      const title = `Head ${head}, offset ${labels[column]}: ${bias.toFixed(2)}`;
      return attachTooltip(createHtml("td", { style }), () => [title]);
    });
    return createHeatmapRow(`head ${head}`, cells);
  });
  const headings = labels.map((label) => createHtml("th", {}, label.replace(" to ", "\n")));
  const headerRow = createHeatmapRow("offset", headings);
  const table = createHtml("div", { class: "scroll" },
    createHtml("table", { class: "heat" }, headerRow, rows));
  getElement("biases").append(
    createHtml("figure", {}, createHtml("figcaption", {}, STACKS[stack]), table));
}

function drawResidualStream(stack, decades) {
  const magnitudes = data.residual[stack], [left, right, top, bottom] = [76, 580, 10, 250];
  const x = (depth) => left + 16 + ((right - left - 32) * depth) / (magnitudes.length - 1);
  const y = (magnitude) => bottom - ((bottom - top) * Math.log10(Math.max(magnitude, 1))) / decades;
  const createText = (content, x, y, anchor, color = "soft") =>
    createSvg("text", { x, y, "text-anchor": anchor, style: `fill: var(--${color})` }, content);
  const createGridLine = (magnitude, style) =>
    createSvg("path", { d: `M${left},${y(magnitude)} H${right}`, style });
  const chart = createSvg("svg", { viewBox: "0 0 590 290", role: "img" },
    range(decades + 1).flatMap((power) => [
      createGridLine(10 ** power, "stroke: var(--rule)"),
      createText(formatInteger(10 ** power), left - 6, y(10 ** power) + 4, "end"),
    ]),
    magnitudes.map((_, depth) =>
      createText(depth ? depth - 1 : "emb.", x(depth), bottom + 17, "middle")),
    createText("after layer", (left + right) / 2, bottom + 36, "middle"),
    createGridLine(FP16_MAX, "stroke: var(--orange); stroke-width: 2; stroke-dasharray: 6 4"),
    createText(`fp16 maximum, ${formatInteger(FP16_MAX)}`,
      left + 4, y(FP16_MAX) - 12, "start", "orange"),
  );
  const series = [["max", "maximum magnitude", "blue"], ["rms", "root mean square", "soft"]];
  series.forEach(([key, label, color], row) => {
    const points = magnitudes.map((magnitude, depth) => [x(depth), y(magnitude[key])]);
    const dots = points.map(([cx, cy], depth) =>
      attachTooltip(createSvg("circle", { cx, cy, r: 4.5, style: `fill: var(--${color})` }), () => [
        `${formatDepth(depth)}, ${label}: ${formatInteger(magnitudes[depth][key])}`,
      ]));
    const style = `fill: none; stroke: var(--${color}); stroke-width: 2`;
    const legend =
      createText(`● ${label}`, right - 150, bottom - 24 + 16 * row, "start", color);
    chart.append(createSvg("polyline", { points: points.join(" "), style }), ...dots, legend);
  });
  getElement("streams").append(
    createHtml("figure", {}, createHtml("figcaption", {}, STACKS[stack]), chart));
}

function drawNeighbors() {
  const query = getElement("search").value.trim();
  const usedPieces =
    new Set([...data.source.pieces, ...data.target.pieces].filter((p) => neighborsByPiece.has(p)));
  const matches = [...neighborsByPiece.keys()].filter((piece) => piece.includes(query));
  matches.sort((a, b) => a.length - b.length);
  const searching = query || !usedPieces.size;
  const shown = searching ? matches.slice(0, MAX_NEIGHBOR_ROWS) : [...usedPieces];
  const selection = searching
    ? `${shown.length} of ${formatInteger(matches.length)}`
    : "those in this sentence pair";
  getElement("neighbors-note").textContent = neighborsByPiece.size
    ? "The nearest embeddings by cosine similarity. An added piece is initialized to a mean of " +
      "existing embeddings, so its neighbors reflect initialization as well as training. " +
      `Showing ${selection}.`
    : "This model has the published vocabulary, with no added pieces.";
  const rows = shown.map((piece) => {
    const neighbors = neighborsByPiece.get(piece).map(([other, cosine]) =>
      createHtml("span", {}, createChip(other), createHtml("small", {}, cosine.toFixed(2))));
    return createHtml("tr", {},
      createHtml("th", {}, createChip(piece)), createHtml("td", {}, neighbors));
  });
  getElement("nearest").replaceChildren(...rows);
}

const peak = Math.max(...Object.values(data.residual).flat().map((magnitude) => magnitude.max));
const comparison = peak > FP16_MAX ? "above" : `${formatPercent(peak / FP16_MAX)} of`;
getElement("overflow").append(
  `Its peak here is ${formatInteger(peak)}, ${comparison} the fp16 maximum.`,
);
for (const stack in STACKS) {
  drawPositionBias(stack);
  drawResidualStream(stack, Math.max(6, Math.ceil(Math.log10(peak))));
}
getElement("search").hidden = !neighborsByPiece.size;
getElement("search").placeholder =
  `Search all ${formatInteger(neighborsByPiece.size)} added pieces`;
getElement("search").oninput = drawNeighbors;
drawNeighbors();
