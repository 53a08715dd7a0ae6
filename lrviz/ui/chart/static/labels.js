// Fits a figure's texts to the width that it is drawn at, which only the browser knows.

const ROW = 21; // pixels
const MOST_ROWS = 5;
const PADDING = 10;
const LEGEND_KEY = 50; // the line before an entry's name
const NARROW = 600;
const pen = document.createElement("canvas").getContext("2d");

const widthOf = (text) => pen.measureText(text.replace(/&#?\w+;/g, "m")).width + PADDING;

function wrapped(text, room) {
  const lines = [];
  for (const word of text.split(/(?<=\S[ …])|(?<=[^\d][-_])/)) {
    if (lines.length && widthOf(lines.at(-1) + word) <= room) lines.push(lines.pop() + word);
    else lines.push(word);
  }
  return lines;
}

// A mark's label lies beside its line and inside the plot, in the highest rows that are free.
function placed(label, at, room, taken) {
  const lines = wrapped(label.text, room);
  const width = Math.max(...lines.map(widthOf));
  const isBefore = label.isBefore ? at > width : at + width > room;
  const start = Math.max(isBefore ? at - width : at, 0);
  const isFree = (row) =>
    !taken.some((box) => box.row < row + lines.length && row < box.row + box.rows
      && box.start < start + width && start < box.start + box.width);
  const row = [...Array(MOST_ROWS).keys()].find(isFree);
  if (row === undefined) return [];
  taken.push({ row, rows: lines.length, start, width });
  const xshift = isBefore ? start + width - at : 0;
  const side = isBefore ? "right" : "left";
  return { ...label, text: lines.join("<br> "), align: "left", xanchor: side, xshift, yshift: -row * ROW };
}

// `span` is what the axis across shows. A label with `room` is left out if it needs more of it.
export function fitted({ data, layout }, [left, right], width) {
  const isNarrow = width < NARROW;
  const font = isNarrow ? { ...layout.font, size: 11 } : layout.font;
  const margin = isNarrow ? { ...layout.margin, l: 60, r: 8 } : layout.margin;
  pen.font = `${font.size}px ${font.family}`;
  const room = width - margin.l - margin.r - PADDING; // a label that stuck out would stretch the axis
  const scale = room / (right - left || 1);
  const taken = [];
  const annotations = layout.annotations.flatMap((label) => {
    if ("room" in label) return widthOf(label.text) - 2 * PADDING <= label.room * scale ? label : [];
    if (!("isBefore" in label)) return label;
    return label.x < left || label.x > right ? [] : placed(label, (label.x - left) * scale, room, taken);
  });
  if (!isNarrow) return { data, layout: { ...layout, annotations } };
  const narrowed = (trace) => ({
    ...trace,
    hovertemplate: trace.hovertemplate && `<br>${trace.hovertemplate}`,
    name: trace.showlegend === false ? trace.name : wrapped(trace.name, room - LEGEND_KEY).join("<br>"),
  });
  const hoverlabel = { ...layout.hoverlabel, font };
  return { data: data.map(narrowed), layout: { ...layout, annotations, font, margin, hoverlabel } };
}
