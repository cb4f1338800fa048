// The data from page_data.py, and the DOM helpers that every section uses.
"use strict";

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const neighborsByPiece = new Map(data.neighbors); // has a key for each added piece
const decoderInputs = [data.startPiece, ...data.target.pieces.slice(0, -1)];
const BLUE = [29, 91, 196], ORANGE = [200, 85, 10], GRAY = [91, 102, 117];

const range = (length) => [...Array(length).keys()];
const formatInteger = (number) => Math.round(number).toLocaleString("en");
const formatPercent = (fraction) =>
  (fraction < 0.005 ? "<1%" : `${Math.round(100 * fraction)}%`);
const formatDepth = (depth) => (depth ? `layer ${depth - 1}` : "embedding");

// Strings among the children become text nodes, never markup.
function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat());
  return node;
}

function createHtml(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

function createSvg(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return populateElement(node, attributes, children);
}

// Renders a piece with its word-boundary marker dimmed.
function renderPiece(piece) {
  const space = piece[0] === "▁" ? "▁" : "";
  const marker = createHtml("span", { class: "space" }, space);
  return createHtml("span", {}, marker, piece.slice(space.length));
}

function createChip(piece) {
  const kind = neighborsByPiece.has(piece) ? "added" : piece === "<unk>" ? "unknown" : "";
  return createHtml("span", { class: `piece ${kind}` }, renderPiece(piece));
}

const createHeatmapRow = (label, cells) =>
  createHtml("tr", {}, createHtml("th", { scope: "row" }, label), cells);

// Interpolates from white at strength 0 to `color` at 1. Text turns white on dark backgrounds.
const blendWithWhite = (color, strength) =>
  color.map((channel) => 255 + (channel - 255) * strength);
const getCellStyle = (color, strength) =>
  `background: rgb(${blendWithWhite(color, strength)}); ` +
  `color: ${strength > 0.68 ? "white" : "inherit"}`;

// `getContent(event)` returns a title, followed by [label, value] rows.
function attachTooltip(node, getContent) {
  const tooltip = getElement("tooltip");
  node.addEventListener("mousemove", (event) => {
    const [title, ...rows] = getContent(event);
    const lines = rows.map((row) =>
      createHtml("div", {}, row.map((text) => createHtml("span", {}, text))));
    tooltip.replaceChildren(createHtml("b", {}, title), ...lines);
    tooltip.hidden = false;
    tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20)}px`;
    tooltip.style.top = `${Math.min(event.clientY + 18, innerHeight - tooltip.offsetHeight - 4)}px`;
  });
  node.addEventListener("mouseleave", () => (tooltip.hidden = true));
  return node;
}
