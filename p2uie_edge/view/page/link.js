// The connection to the station. The station only ever answers, so nothing can pile up on the way to a slow page.

const SILENT = 600; // ms without a message, after which the station counts as lost
const GIVE_UP = 3000; // ms without a message, after which the connection is made anew
const RETRY = 300; // ms

export class Link {
  refused = false; // the station is there, but does not take this link's token
  #socket = null;
  #heard = -Infinity;
  #waitingSince = 0;
  #statusDue = false;

  /** `handlers` has open(), frame(buffer) and message(object). */
  constructor(handlers) {
    this.handlers = handlers;
    this.#connect();
  }

  get alive() {
    return performance.now() - this.#heard < SILENT;
  }

  /** Each request carries this page's clock, so that the station can state a frame's time on it. */
  send(action, fields = {}) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    this.#socket.send(JSON.stringify({ action, clock: performance.now(), ...fields }));
  }

  /** Call it several times a second. */
  poll() {
    if (!this.#statusDue) {
      this.#statusDue = true;
      this.#waitingSince = performance.now();
      this.send("status");
    } else if (this.#socket && performance.now() - Math.max(this.#heard, this.#waitingSince) > GIVE_UP) {
      this.#reconnect();
    }
  }

  #reconnect() {
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#socket = null;
    this.#heard = -Infinity;
    setTimeout(() => this.#connect(), RETRY);
  }

  async #connect() {
    // Browsers wait ever longer after a WebSocket fails, and do not say why it did. A plain request has neither fault.
    const options = { method: "HEAD", signal: AbortSignal.timeout(GIVE_UP) };
    const answer = await fetch(location.href, options).catch(() => null);
    this.refused = answer?.status === 403;
    if (!answer?.ok) return this.#reconnect();
    this.#waitingSince = performance.now();
    this.#socket = new WebSocket(new URL(`socket${location.search}`, location.href).href.replace("http", "ws"));
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onclose = () => this.#reconnect();
    this.#socket.onopen = () => {
      this.#statusDue = false;
      this.poll();
      this.handlers.open();
    };
    this.#socket.onmessage = ({ data }) => {
      this.#heard = performance.now();
      if (typeof data !== "string") return this.handlers.frame(data);
      const message = JSON.parse(data);
      if (message.status) this.#statusDue = false;
      this.handlers.message(message);
    };
  }
}
