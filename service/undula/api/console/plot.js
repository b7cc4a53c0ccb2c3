// Lines, dots and marks on a canvas, which is drawn again whenever its size changes.

const LEFT = 48;
const EDGE = 10;

export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) if (value != null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  const margin = (high - low) * 0.08 || Math.abs(high) || 1;
  return low > high ? [-1, 1] : [low - margin, high + margin];
}

export class Plot {
  constructor(canvas) {
    this.canvas = canvas;
    new ResizeObserver(() => this.draw(this.scene)).observe(canvas);
  }

  // A pointer's place, in the units of the scene.
  locate(event) {
    const { x, y } = this.scene;
    const box = this.canvas.getBoundingClientRect();
    const across = (event.clientX - box.left - LEFT) / (box.width - LEFT - EDGE);
    const down = (event.clientY - box.top - EDGE) / (box.height - 2 * EDGE);
    return [x[0] + across * (x[1] - x[0]), y[1] - down * (y[1] - y[0])];
  }

  // Each series is {points: [[x, y], ...], colour, dots}. A null y breaks the line. Marks are values of x.
  draw(scene) {
    this.scene = scene;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!scene || !width) return;
    const { x, y, series, marks = [], title = "" } = scene;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = this.canvas.getContext("2d");
    const style = getComputedStyle(this.canvas);
    const use = (name) => (pen.strokeStyle = pen.fillStyle = style.getPropertyValue(`--${name}`));
    const across = (value) => LEFT + ((value - x[0]) / (x[1] - x[0])) * (width - LEFT - EDGE);
    const down = (value) => EDGE + ((y[1] - value) / (y[1] - y[0])) * (height - 2 * EDGE);
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px system-ui", textAlign: "right", textBaseline: "middle", lineJoin: "round" });

    const rough = (y[1] - y[0]) / 5;
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
    for (let count = 0; count < 6; count++) {
      const tick = (Math.ceil(y[0] / step) + count) * step;
      if (tick > y[1]) break;
      use("line");
      pen.fillRect(LEFT, Math.round(down(tick)), width - LEFT - EDGE, 1);
      use("muted");
      pen.fillText(Number(tick.toPrecision(4)), LEFT - 6, down(tick));
    }
    use("alarm");
    for (const mark of marks) pen.fillRect(across(mark) - 0.5, EDGE, 1, height - 2 * EDGE);
    for (const { points, colour, dots } of series) {
      use(colour);
      pen.lineWidth = points.length > 1000 ? 1 : 2;
      pen.beginPath();
      points.forEach(([at, value], index) => {
        if (value == null) return;
        if (dots) pen.fillRect(across(at) - 1.25, down(value) - 1.25, 2.5, 2.5);
        else pen[points[index - 1]?.[1] == null ? "moveTo" : "lineTo"](across(at), down(value));
      });
      pen.stroke();
    }
    use("text");
    Object.assign(pen, { font: "600 13px system-ui", textAlign: "left" });
    pen.fillText(title, LEFT + 6, EDGE + 4);
  }
}
