// Draws frames and the wipe, and keeps this page's own rate, delay and drops.

const STALE = 750; // ms: a live picture that is older raises the alarm
const STEADY = 100; // ms for which frames must flow again before the alarm ends
const WINDOW = 2000; // ms over which rate and delay are taken

export class Picture {
  header = null; // of the frame on the canvas; its `time` is when it reached the station, on this page's clock
  skipped = 0; // frames that the station had, and this page was too slow for
  #flowingSince = 0;
  #split = 0.5;
  #images = []; // the picture, then for a wipe the camera's own
  #recent = [];
  #queue = Promise.resolve();

  constructor(canvas, divider) {
    Object.assign(this, { canvas, divider, context: canvas.getContext("2d", { alpha: false }) });
    addEventListener("resize", () => this.#draw());
  }

  /** A message is the length of a JSON header in 4 bytes, the header, and JPEGs of the lengths that it lists. */
  show(buffer) {
    let offset = 4 + new DataView(buffer).getUint32(0);
    const header = JSON.parse(new TextDecoder().decode(buffer.slice(4, offset)));
    const jpegs = [];
    for (const length of header.lengths) {
      jpegs.push(new Blob([new Uint8Array(buffer, offset, length)], { type: "image/jpeg" }));
      offset += length;
    }
    const decoded = Promise.all(jpegs.map((jpeg) => createImageBitmap(jpeg)));
    this.#queue = this.#queue.then(async () => this.#accept(header, await decoded)).catch(console.error);
    return this.#queue;
  }

  #accept(header, images) {
    this.#images.forEach((image) => image.close());
    this.#images = images;
    if (!this.header || header.time - this.header.time > STALE) this.#flowingSince = header.time;
    this.header = header;
    this.skipped += header.skipped;
    this.#draw();
    const now = performance.now();
    this.#recent = [...this.#recent.filter(({ drawn }) => now - drawn < WINDOW), { drawn: now, delay: now - header.time }];
  }

  #draw() {
    const [image, raw] = this.#images;
    this.divider.hidden = !raw;
    if (!image) return;
    const { canvas, context } = this;
    const { width, height } = image;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    context.drawImage(image, 0, 0);
    if (!raw) return;
    const edge = Math.round(this.#split * width);
    context.drawImage(raw, 0, 0, edge, height, 0, 0, edge, height);
    const box = this.#box();
    Object.assign(this.divider.style, { left: `${box.left + this.#split * box.width}px`, top: `${box.top}px`, bottom: `${box.top}px` });
  }

  /** Where the picture lies in the window. */
  #box() {
    const { width, height } = this.canvas;
    const scale = Math.min(innerWidth / width, innerHeight / height);
    return { left: (innerWidth - scale * width) / 2, top: (innerHeight - scale * height) / 2, width: scale * width };
  }

  moveWipe(by) {
    this.#split = Math.min(Math.max(this.#split + by, 0.01), 0.99);
    this.#draw();
  }

  dragWipe(x) {
    const box = this.#box();
    this.moveWipe((x - box.left) / box.width - this.#split);
  }

  /** One frame is no proof: a decoder gives up the last one that it held when its camera has gone. */
  get live() {
    const time = this.header?.time ?? -Infinity;
    return performance.now() - time < STALE && time - this.#flowingSince >= STEADY;
  }

  /** Frames a second and the median delay in ms, or null while there are too few frames. */
  get figures() {
    const recent = this.#recent.filter(({ drawn }) => performance.now() - drawn < WINDOW);
    if (recent.length < 2) return null;
    const rate = (1000 * (recent.length - 1)) / (recent.at(-1).drawn - recent[0].drawn);
    return { rate, delay: recent.map(({ delay }) => delay).sort((a, b) => a - b)[recent.length >> 1] };
  }
}
