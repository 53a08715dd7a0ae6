// Where values lie in a drawn Plotly chart, in pixels from its top left corner.

function scaleOf(axis, isUpwards) {
  const isLog = axis.type === "log";
  const [first, last] = [axis._offset, axis._offset + axis._length];
  const [from, to] = isUpwards ? [...axis.range].reverse() : axis.range;
  const perPixel = (to - from) / axis._length;
  return {
    first,
    last,
    isLog,
    isZoomed: !axis.autorange,
    range: [...axis.range],
    // A rate of 0 lies far below a log axis.
    pixel: (value) => first + ((isLog ? Math.log10(Math.max(value, 1e-40)) : value) - from) / perPixel,
    value(pixel) {
      const place = from + (pixel - first) * perPixel;
      return isLog ? 10 ** place : place;
    },
    holds: (pixel) => pixel >= first - 1 && pixel <= last + 1,
    clamp: (pixel) => Math.min(Math.max(pixel, first), last),
  };
}

// A snapshot: it stays as it is when the chart is drawn again.
export function scalesOf(plot) {
  const { xaxis, yaxis } = plot._fullLayout;
  return { x: scaleOf(xaxis, false), y: scaleOf(yaxis, true) };
}
