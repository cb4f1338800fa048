// Attention: a thumbnail of every head, and the selected head as a matrix and as an alignment.

const ATTENTION_KINDS = {
  cross: {
    label: "Cross",
    queries: data.target.pieces,
    keys: data.source.pieces,
    note: "The source pieces (above) that the decoder attends to for each target piece (below).",
  },
  encoder: {
    label: "Encoder",
    queries: data.source.pieces,
    keys: data.source.pieces,
    note: "The source pieces (above) that each source piece (below) attends to.",
  },
  decoder: {
    label: "Decoder",
    queries: decoderInputs,
    keys: decoderInputs,
    note: `The inputs (above) that each input (below) attends to. The first is ${data.startPiece}.`,
  },
};

// For each layer, one map per head isHighlighted by their mean. A map is [query][key], flattened.
function decodeMaps({ shape: [layers, heads, queries, keys], bytes }) {
  const levels = atob(bytes), size = queries * keys;
  return range(layers).map((layer) => {
    const maps = range(heads + 1).map(() => new Float32Array(size));
    for (let head = 0; head < heads; head++) {
      for (let i = 0; i < size; i++) {
        maps[head][i] = (levels.charCodeAt((layer * heads + head) * size + i) / 255) ** 2;
        maps[heads][i] += maps[head][i] / heads;
      }
    }
    return maps;
  });
}

function createHeatmapCanvas(map, width) {
  const canvas = createHtml("canvas", { width, height: map.length / width });
  const image = new ImageData(canvas.width, canvas.height);
  map.forEach((weight, i) => {
    image.data.set(BLUE, 4 * i);
    image.data[4 * i + 3] = 255 * Math.sqrt(weight); // keeps small weights visible
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function selectButton(button) {
  for (const other of button.parentNode.querySelectorAll("button")) {
    other.setAttribute("aria-pressed", other === button);
  }
}

function showKind(name) {
  const kind = ATTENTION_KINDS[name], heads = data.model.num_heads;
  const overview = getElement("overview");
  getElement("kind-note").textContent = kind.note;
  // Nearest-neighbor scaling suits upscaling, but would drop rows when downscaling.
  overview.style.imageRendering = kind.queries.length > 36 ? "auto" : "pixelated";
  overview.style.gridTemplateColumns = `auto repeat(${heads + 1}, minmax(0, 1fr))`;
  const headings = ["head", ...range(heads), "mean"];
  overview.replaceChildren(...headings.map((h) => createHtml("span", {}, h)));
  const buttons = decodeMaps(data.attention[name]).map((maps, layer) => {
    const row = maps.map((map, head) => {
      const title = `Layer ${layer}, ${head < heads ? `head ${head}` : "mean of the heads"}`;
      const button = createHtml("button", { title }, createHeatmapCanvas(map, kind.keys.length));
      button.onclick = () => {
        selectButton(button);
        getElement("selected-head").textContent = title;
        showHead(kind, map);
      };
      return button;
    });
    overview.append(createHtml("span", {}, `layer ${layer}`), ...row);
    return row;
  });
  const [layer, head] = name === "cross" ? data.alignmentHead : [0, 0];
  buttons[layer][head].click();
}

function showHead({ queries, keys }, map) {
  const getWeight = (query, key) => map[query * keys.length + key];
  const renderStrip = (id, pieces) => {
    const chips = pieces.map(createChip);
    const prefixLength = pieces === data.source.pieces ? data.source.prefixLength : 0;
    for (const node of chips.slice(0, prefixLength)) node.classList.add("prefix");
    getElement(id).replaceChildren(...chips);
    return chips;
  };
  const keyChips = renderStrip("keys", keys), queryChips = renderStrip("queries", queries);
  const { canvas, rows, columns } = drawMatrix(map, queries, keys);

  // Highlights one query or one key. With neither, shows all links.
  function highlight({ query, key } = {}) {
    const shadeChips = (chips, labels, activeIndex, getStrength) =>
      chips.forEach((node, i) => {
        for (const element of [node, labels[i]]) {
          element.classList.toggle("highlighted", i === activeIndex);
        }
        const strength = getStrength(i);
        node.style.cssText = strength >= 0.02 ? getCellStyle(BLUE, Math.sqrt(strength)) : "";
      });
    shadeChips(keyChips, columns, key, (k) => (query === undefined ? 0 : getWeight(query, k)));
    shadeChips(queryChips, rows, query, (q) => (key === undefined ? 0 : getWeight(q, key)));
    drawLinks(queryChips, keyChips, getWeight, query, key);
  }

  const addHoverHandlers = (node, selection) => {
    node.tabIndex = 0;
    node.onmouseenter = node.onfocus = () => highlight(selection);
    node.onmouseleave = node.onblur = () => highlight();
  };
  queryChips.forEach((node, query) => addHoverHandlers(node, { query }));
  keyChips.forEach((node, key) => addHoverHandlers(node, { key }));
  attachTooltip(canvas, ({ offsetX, offsetY }) => {
    const getIndex = (fraction, pieces) =>
      Math.max(0, Math.min(pieces.length - 1, Math.floor(fraction * pieces.length)));
    const query = getIndex(offsetY / canvas.offsetHeight, queries);
    const key = getIndex(offsetX / canvas.offsetWidth, keys);
    highlight({ query });
    return [`${queries[query]} → ${keys[key]}: ${formatPercent(getWeight(query, key))}`];
  });
  canvas.onmouseleave = window.onresize = () => highlight();
  highlight();
}

function drawMatrix(map, queries, keys) {
  const availableWidth = getElement("matrix").clientWidth - 120; // excludes the labels
  const pieceCount = Math.max(keys.length, queries.length);
  const cellSize = Math.max(9, Math.min(26, Math.floor(availableWidth / pieceCount)));
  const canvas = createHeatmapCanvas(map, keys.length);
  canvas.style.cssText =
    `width: ${cellSize * keys.length}px; height: ${cellSize * queries.length}px`;
  const createLabel = (piece) => createHtml("div", {}, renderPiece(piece));
  const rows = queries.map(createLabel), columns = keys.map(createLabel);
  getElement("matrix").replaceChildren(
    createHtml("div", { style: `--cell: ${cellSize}px; padding-top: 1px` },
      createHtml("div", { class: "labels" }, rows),
      canvas,
      createHtml("div", { class: "labels columns" }, columns),
    ),
  );
  return { canvas, rows, columns };
}

function drawLinks(queryChips, keyChips, getWeight, query, key) {
  const frame = getElement("links").getBoundingClientRect();
  const getEndpoints = (chips, edge) =>
    chips.map((node) => {
      const box = node.getBoundingClientRect();
      return [box.left + box.width / 2 - frame.left, box[edge] - frame.top];
    });
  const starts = getEndpoints(queryChips, "top"), stops = getEndpoints(keyChips, "bottom");
  // Links are unreadable when the pieces wrap onto several lines, so only shading is shown.
  const wrapped = [starts, stops].some((points) => points.at(-1)[1] > points[0][1] + 10);
  getElement("alignment").classList.toggle("wrapped", wrapped);
  const links = [];
  starts.forEach(([x0, y0], q) =>
    stops.forEach(([x1, y1], k) => {
      const isHighlighted = q === query || k === key, weight = getWeight(q, k);
      if (weight < 0.04 || wrapped) return;
      const dimmed = !isHighlighted && (query ?? key) !== undefined, middle = (y0 + y1) / 2;
      links.push(createSvg("path", {
        d: `M${x0},${y0} C${x0},${middle} ${x1},${middle} ${x1},${y1}`,
        "stroke-width": 0.7 + 4 * weight,
        opacity: Math.sqrt(weight) * (dimmed ? 0.3 : 1),
      }));
    }),
  );
  getElement("links").replaceChildren(...links);
}

for (const [name, { label }] of Object.entries(ATTENTION_KINDS)) {
  const button = createHtml("button", {}, label);
  button.onclick = () => {
    selectButton(button);
    showKind(name);
  };
  getElement("kinds").append(button);
}
getElement("kinds").firstChild.click();
