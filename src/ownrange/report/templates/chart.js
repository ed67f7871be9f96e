"use strict";
// The passport chart of passport.py, drawn on demand from the cells of a subject's table.
// Text only ever enters the page as text nodes, so no label can become markup.

const SVG = "http://www.w3.org/2000/svg";
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [960, 390, 76, 915, 32, 340];
const [TIME, VALUE, LOWER, UPPER, P, RESULT] = [1, 2, 5, 6, 7, 9]; // as in sheets.HEADINGS
const DAY = 864e5;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) node.append(child);
  return node;
}
const html = (tag, attributes = {}, children = []) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, children = []) =>
  filled(document.createElementNS(SVG, tag), attributes, children);
const number = (cell) => parseFloat(cell.replace(/^[<>]/, ""));

const CIRCLE = "M-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0";
const DIAMOND = "M0-9.5L9.5 0L0 9.5L-9.5 0Z";
// Name, class, outline, and which tested rows have it; those listed later are drawn underneath.
const MARKS = [
  ["Reading", "reading", CIRCLE, (row) => !/^[<>]/.test(row[VALUE]) && !/same day/i.test(row[RESULT])],
  ["Later the same day", "", CIRCLE, (row) => /same day/i.test(row[RESULT])],
  ["Censored: below this value", "", "M-5-4H5L0 5Z", (row) => row[VALUE][0] === "<"],
  ["Censored: above this value", "", "M-5 4H5L0-5Z", (row) => row[VALUE][0] === ">"],
  ["Flagged", "flagged", DIAMOND, (row) => row[RESULT].startsWith("Flagged")],
  ["Masked by an earlier flag", "masked", DIAMOND, (row) => row[RESULT].startsWith("Masked")],
  ["Excluded from the baseline", "excluded", "M-8-8H8V8H-8Z", (row) => /excluded/i.test(row[RESULT])],
];
const CROSS = "M-4-4L4 4M-4 4L4-4";

function linearTicks(low, high, least = 0) {
  const rough = Math.max((high - low) / 8, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, i) => Number(((first + i) * step).toPrecision(14)));
}

function logTicks(low, high) {
  const decades = Math.log10(high / low);
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += Math.ceil(decades / 9)) {
    for (const digit of decades > 2.6 ? [1] : [1, 2, 5]) ticks.push(Number(`${digit}e${power}`));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

// Days since 1970, each with its text: whole days, or the first days of months or years.
function dateTicks(low, high) {
  const text = (day, length) => new Date(day * DAY).toISOString().slice(0, length);
  if (high - low < 120) return linearTicks(low, high, 1).map((day) => [day, text(day, 10)]);
  const months = (high - low) / 30.44;
  const step = [1, 2, 3, 6, 12, 24, 60].find((n) => months / n <= 9) ?? 120 * Math.ceil(months / 1080);
  const ticks = [];
  const year = new Date(low * DAY).getUTCFullYear();
  for (let month = Math.floor((12 * year) / step) * step; ; month += step) {
    const day = new Date(0).setUTCFullYear(0, month, 1) / DAY;
    if (!(day <= high)) return ticks;
    if (day >= low) ticks.push([day, text(day, step < 12 ? 7 : 4)]);
  }
}

// Where times and values fall in the picture, with room on the right for the next limits.
function frameOf(sheet) {
  const known = sheet.x.filter((x) => x !== null);
  const [first, last] = known.length ? [known[0], known.at(-1)] : [0, 0];
  const margin = Math.max((last - first) / (2 * known.length), (last - first) / 50) || 1;
  const [start, stop] = [first - margin, last + margin];
  const end = stop + (sheet.next.length ? 0.09 * (stop - start) : 0);
  const [low, high, log] = sheet.view;
  const scaled = log ? (value) => Math.log(Math.max(value, 0)) : (value) => value;
  const height = (value) => (scaled(value) - scaled(low)) / (scaled(high) - scaled(low));
  return {
    start, stop, end, low, high, log, first, last,
    x: (time) => LEFT + ((RIGHT - LEFT) * (time - start)) / (end - start),
    y: (value) => BOTTOM - (BOTTOM - TOP) * Math.min(Math.max(height(value), -0.1), 1.1),
  };
}

function axesOf(frame, marker, title) {
  const text = (x, y, anchor, content, more = {}) =>
    svg("text", { x, y, "text-anchor": anchor, ...more }, [String(content)]);
  const plain = marker.timed ? linearTicks(frame.start, frame.end) : linearTicks(1, frame.last, 1);
  const times = marker.dated ? dateTicks(frame.start, frame.end) : plain.map((x) => [x, x]);
  const values = (frame.log ? logTicks : linearTicks)(frame.low, frame.high);
  const turned = { transform: `translate(16 ${(TOP + BOTTOM) / 2}) rotate(-90)` };
  return [
    text(LEFT, 18, "start", title, { "font-weight": "bold" }),
    svg("path", { class: "axis", d: `M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}` }),
    ...times.flatMap(([time, label]) => [
      svg("path", { class: "axis", d: `M${frame.x(time)} ${BOTTOM}v5` }),
      text(frame.x(time), BOTTOM + 20, "middle", label),
    ]),
    ...values.flatMap((value) => [
      svg("path", { class: "grid", d: `M${LEFT} ${frame.y(value)}H${RIGHT}` }),
      text(LEFT - 7, frame.y(value) + 4, "end", value),
    ]),
    text((LEFT + RIGHT) / 2, HEIGHT - 7, "middle", marker.time),
    text(0, 0, "middle", marker.label + (frame.log ? ", log scale" : ""), turned),
  ];
}

// Each reading's limits hold from halfway after the reading before to halfway before the next.
function limitsOf(frame, tested) {
  const between = tested.slice(1).map((point, i) => (point.x + tested[i].x) / 2);
  const edges = [frame.start, ...between, frame.stop].map(frame.x);
  const steps = (column, unused) =>
    tested.flatMap(({ row }, i) => {
      const y = frame.y(row[column] ? number(row[column]) : unused);
      return [`${edges[i]},${y}`, `${edges[i + 1]},${y}`];
    });
  const [lower, upper] = [steps(LOWER, -Infinity), steps(UPPER, Infinity)];
  const range = svg("polygon", { class: "range", points: [...upper, ...[...lower].reverse()].join(" ") });
  return [range, ...[lower, upper].map((line) => svg("polyline", { class: "limit", points: line.join(" ") }))];
}

function offScale(frame, row) {
  const notes = [
    [number(row[UPPER]) > frame.high, `↑ ${row[UPPER]}`, TOP + 13],
    [number(row[LOWER]) < frame.low, `↓ ${row[LOWER]}`, BOTTOM - 5],
  ];
  return notes
    .filter(([hidden]) => hidden)
    .map(([, text, y]) => svg("text", { class: "off-scale", x: LEFT + 4, y }, [text]));
}

function chart(sheet, marker, title) {
  const frame = frameOf(sheet);
  const points = sheet.rows.map((row, i) => ({ row, x: sheet.x[i] })).filter(({ x }) => x !== null);
  const tested = points.filter(({ row }) => row[P]);
  const [lines, marks, keys] = [[], [], []];
  const key = (name, ...shapes) =>
    keys.push(html("span", {}, [svg("svg", { width: 28, height: 22, viewBox: "-14 -11 28 22" }, shapes), name]));
  const place = (name, look, chosen, y) => {
    if (chosen.length) key(name, svg("path", look));
    const drawn = chosen.map(({ row, x }) => {
      const tip = [row[TIME], row[VALUE], row[P] && `p ${row[P]}`, row[RESULT]].filter(Boolean).join(" · ");
      return svg("path", { ...look, transform: `translate(${frame.x(x)} ${y(row)})` }, [svg("title", {}, [tip])]);
    });
    marks.unshift(svg("g", {}, drawn));
  };
  const height = (row) => frame.y(number(row[VALUE]));
  for (const [name, kind, d, has] of MARKS) {
    place(name, { class: `mark ${kind}`, d }, tested.filter(({ row }) => has(row)), height);
  }
  place("Not tested", { class: "mark", d: CROSS }, points.filter(({ row }) => !row[P]), () => BOTTOM);

  if (tested.length) {
    const series = tested.map(({ row, x }) => `${frame.x(x)},${height(row)}`).join(" ");
    lines.push(...limitsOf(frame, tested), svg("polyline", { class: "series", points: series }));
    marks.unshift(...offScale(frame, tested[0].row));
    const box = "M-13-6H13V6H-13Z";
    key(marker.limits, svg("path", { class: "range", d: box }), svg("path", { class: "limit", d: box }));
  }
  sheet.next.forEach(([name, text, ...limits], i) => {
    const look = `limit next-${i}`;
    for (const limit of limits.filter(Boolean)) {
      lines.push(svg("path", { class: look, d: `M${frame.x(frame.stop)} ${frame.y(number(limit))}H${RIGHT}` }));
    }
    key(`${name}: ${text}`, svg("path", { class: look, d: "M-14 0H14" }));
  });

  // An inner picture clips the limits that lie out of view.
  const area = { x: LEFT, y: TOP, width: RIGHT - LEFT, height: BOTTOM - TOP };
  const clipped = svg("svg", { ...area, viewBox: Object.values(area).join(" ") }, lines);
  const about = { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}: ${marker.label}` };
  const picture = svg("svg", about, [clipped, ...axesOf(frame, marker, title), ...marks]);
  return html("figure", {}, [picture, html("figcaption", { class: "legend" }, keys)]);
}
