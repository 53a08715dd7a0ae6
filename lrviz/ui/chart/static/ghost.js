// The selected schedule's previous curve, kept from the figure before so that it costs no bytes.

const HEADROOM = 3; // times the highest rate; a higher ghost would flatten the curves

const extent = (traces, key) =>
  traces.reduce((most, trace) => trace[key].reduce((a, b) => Math.max(a, b), most), 0);

export class Ghost {
  // The traces to draw under `traces`: one, or none.
  follow(selection, traces) {
    const subject = JSON.stringify(selection.subject);
    const last = this.selection;
    // Without the route, one drag comes as many figures. Its ghost is the curve before them all.
    const isSameDrag = selection.gesture && selection.gesture === last?.gesture;
    if (subject !== this.subject) {
      this.previous = this.current = null;
    } else if (selection.version !== last.version && !isSameDrag) {
      this.previous = this.current ?? this.previous;
      this.current = null;
    }
    Object.assign(this, { subject, selection });
    const own = traces.find((trace) => trace.uid?.startsWith(`${selection.uid}0`));
    if (own) this.current = { x: own.x, y: own.y, version: selection.version };
    const isShown = own && this.previous && this.previous.version !== selection.version;
    return isShown ? [this.traceWithin(traces)] : [];
  }

  // Cut to about the size of the curves, since the axes follow every trace.
  traceWithin(traces) {
    const [right, top] = [extent(traces, "x"), HEADROOM * extent(traces, "y")];
    const { x, y } = this.previous;
    const kept = Array.from(x).filter((position) => position <= right);
    return {
      type: "scatter",
      uid: "ghost",
      name: "Before the last change",
      mode: "lines",
      x: kept,
      y: kept.map((_, index) => (y[index] > top ? null : y[index])),
      line: { color: this.selection.colour, width: 1.25 },
      opacity: 0.45,
      hoverinfo: "skip",
      showlegend: false,
    };
  }
}
