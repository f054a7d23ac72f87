import type { Queue } from "../../src/tunnel/channel.ts";
import { type Frame, LIMITS } from "../../src/tunnel/protocol.ts";
import { Inbox, Outbox } from "../../src/tunnel/wire.ts";
import type { Process } from "./timeline.ts";

/** Some bytes arrive this often, which is how the far end knows that the link lives. */
export const TRICKLE_MS = 1000;

interface ThinLineOptions {
  process: Process;
  /** Undefined once the wire is no longer thin. */
  bytesPerSecond(): number | undefined;
  /** Some bytes have left, and they complete these frames. */
  sent(frames: Frame[], midFrame: boolean): void;
}

/** The frames that wait for a slow wire. They leave the real outbox, so its lanes decide which goes first. */
export class ThinLine implements Queue {
  readonly streamRoomBytes = LIMITS.dataBytes;
  readonly #options: ThinLineOptions;
  readonly #outbox = new Outbox();
  readonly #inbox = new Inbox();
  readonly #left: (() => void)[] = [];
  #isBusy = false;

  constructor(options: ThinLineOptions) {
    this.#options = options;
    this.#inbox.frameBytes = LIMITS.frameBytes;
  }

  get isBusy(): boolean {
    return this.#isBusy;
  }

  get backlogBytes(): number {
    return this.#outbox.bytes;
  }

  push(frame: Frame): void {
    this.#outbox.push(frame);
    if (!this.#isBusy) this.#pump();
  }

  pace(): void {
    this.#outbox.paced = true;
  }

  whenLeft(frame: Frame, left: () => void): void {
    if (!this.#outbox.whenLeft(frame, () => this.#left.push(left))) left();
  }

  overtakenSpeakers(): Set<string> {
    return this.#outbox.overtakenSpeakers();
  }

  #pump(rest?: Buffer): void {
    const { process, bytesPerSecond, sent } = this.#options;
    const bytes = rest?.length ? rest : this.#outbox.shift();
    this.#isBusy = bytes !== undefined;
    if (!bytes) return;
    const perMs = (bytesPerSecond() ?? Number.POSITIVE_INFINITY) / 1000;
    const count = Math.min(bytes.length, Math.ceil(perMs * TRICKLE_MS));
    process.after(count / perMs, () => {
      sent([...this.#inbox.read(bytes.subarray(0, count))], this.#inbox.midFrame);
      this.#pump(bytes.subarray(count));
    });
    for (const left of this.#left.splice(0)) left();
  }
}
