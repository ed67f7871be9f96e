"use strict";
// Text only ever enters the page as text nodes, so no label can become markup.

const SVG = "http://www.w3.org/2000/svg";
const byId = (id) => document.getElementById(id);
const commas = (count) => count.toLocaleString("en");
const settings = JSON.parse(byId("settings").textContent);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) node.append(child);
  return node;
}
const html = (tag, attributes = {}, children = []) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, children = []) =>
  filled(document.createElementNS(SVG, tag), attributes, children);

// On a narrow screen a row folds, and each cell then shows its column's name.
const cell = (column, ...children) =>
  html("td", { class: column.kind, "data-label": column.name }, children);
const headings = (columns) =>
  html("tr", {}, columns.map((column) => html("th", { class: column.kind }, [column.name])));
