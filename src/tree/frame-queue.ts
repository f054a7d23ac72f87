import { Alarm } from "../runtime/alarm.ts";
import { chunks, entry } from "../runtime/collections.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Frame } from "../tunnel/protocol.ts";
import type { TreeLink } from "./context.ts";

/** Each takes about a millisecond to verify. */
export const ANNOUNCEMENTS_PER_TURN = 10;
/** For all links together. Past it, a link's frames are handled as they come. */
export const MAX_WAITING_BYTES = 128 * 1024 * 1024;

interface Waiting {
  frame: Frame;
  bytes: number;
}

/**
 * Hands on each link's frames in order, but a whole subtree's announcements only a few at a time. A root that has
 * restarted has thousands to verify. Were it to stop greeting links and sending beacons meanwhile, every leaf would
 * take itself for cut off, and dial.
 */
export class FrameQueue {
  readonly #handle: (frame: Frame, link: TreeLink) => void;
  readonly #backlogs = new Map<TreeLink, Waiting[]>();
  readonly #alarm: Alarm;
  #bytes = 0;

  /** If `handle` throws, the link is closed. */
  constructor({ clock, signal }: Pick<Runtime, "clock" | "signal">, handle: (frame: Frame, link: TreeLink) => void) {
    this.#handle = handle;
    this.#alarm = new Alarm(clock, signal, () => {
      const [oldest] = this.#backlogs.keys();
      if (oldest) this.#handleNext(oldest);
      if (this.#backlogs.size > 0) this.#alarm.within(0);
    });
  }

  take(frame: Frame, link: TreeLink): void {
    const parts = partsOf(frame);
    if (parts.length === 1 && !this.#backlogs.has(link)) {
      this.#handle(frame, link);
      return;
    }
    for (const part of parts) {
      const bytes = part.type === "data" ? part.bytes.length : JSON.stringify(part).length;
      entry(this.#backlogs, link, () => []).push({ frame: part, bytes });
      this.#bytes += bytes;
    }
    if (this.#bytes > MAX_WAITING_BYTES) while (this.#backlogs.has(link)) this.#handleNext(link);
    this.#alarm.within(0);
  }

  /** The link has closed. */
  forget(link: TreeLink): void {
    for (const { bytes } of this.#backlogs.get(link) ?? []) this.#bytes -= bytes;
    this.#backlogs.delete(link);
  }

  #handleNext(link: TreeLink): void {
    const backlog = this.#backlogs.get(link);
    const next = backlog?.shift();
    if (backlog?.length === 0) this.#backlogs.delete(link);
    if (!next) return;
    this.#bytes -= next.bytes;
    try {
      this.#handle(next.frame, link);
    } catch (error) {
      link.close("ProtocolError", messageOf(error));
    }
  }
}

/** Withdrawals come last, so that a cluster that has only moved is never without a route. */
function partsOf(frame: Frame): Frame[] {
  if (frame.type !== "routes" || frame.announce.length <= ANNOUNCEMENTS_PER_TURN) return [frame];
  const parts = [...chunks(frame.announce, ANNOUNCEMENTS_PER_TURN)];
  return parts.map((announce) => ({ ...frame, announce, withdraw: announce === parts.at(-1) ? frame.withdraw : [] }));
}
