import { pino } from "pino";
import type { KubeObject } from "../api/meta.ts";
import { Informer } from "../kube/informer.ts";
import type { Objects } from "../kube/objects.ts";

export const INTERRUPTED_EXIT_CODE = 130;

interface WaitOptions<T> {
  /** The write to wait on. The watch begins before it, so even an object that is deleted once done is seen done. */
  write?: () => Promise<T | undefined>;
  /** Called with each version of the object. */
  until(object: T): boolean;
  say(line: string): void;
  timeoutSeconds?: number | undefined;
  /** Ends the wait as a time-out does. */
  signal?: AbortSignal;
}

export type Waited<T> = { end: "done" | "interrupted" | "timedOut"; object: T } | { end: "deleted" };

/** Watches one object, through restarts of the API server, until it is as wanted or the user gives up. */
export async function waitFor<T extends KubeObject>(
  objects: Objects<T>,
  name: string,
  { write, until, say, timeoutSeconds, signal }: WaitOptions<T>,
): Promise<Waited<T>> {
  const fieldSelector = `metadata.name=${name}`;
  // An informer tries for ever, so a wrong context or a missing right has to fail here.
  await objects.list({ fieldSelector });

  const watching = new AbortController();
  const log = pino({ level: "warn" }, { write: (line) => say(warningOf(line)) });
  const informer = new Informer(objects, { fieldSelector, log, signal: watching.signal });
  let settle: (waited: Waited<T>) => void = () => {};
  const waited = new Promise<Waited<T>>((resolve) => {
    settle = resolve;
  });
  const look = (object: T | undefined): void => {
    if (!object) settle({ end: "deleted" });
    else if (until(object)) settle({ end: "done", object });
  };
  let interrupt = (): void => {};
  const interrupted = new Promise<void>((resolve) => {
    interrupt = resolve;
  });
  let timer: NodeJS.Timeout | undefined;
  try {
    await informer.whenSynced();
    process.once("SIGINT", interrupt);
    // The name may pass from one object to another, and only the write tells which of them is ours.
    const early: [current: T | undefined, previous: T | undefined][] = [];
    const stopCollecting = informer.onChange((_, current, previous) => early.push([current, previous]));
    const first = write ? await write() : informer.values()[0];
    stopCollecting();
    if (!first) return { end: "deleted" };
    const { uid } = first.metadata;
    let latest = first;
    const hear = (current: T | undefined, previous: T | undefined): void => {
      if (current && current.metadata.uid === uid) {
        latest = current;
        look(current);
      } else if (previous && previous.metadata.uid === uid) look(undefined);
    };
    // Versions from before the write say nothing of it, but the last of an object that has gone since does.
    const gone = early.find(([current, previous]) => previous?.metadata.uid === uid && current?.metadata.uid !== uid);
    if (gone) {
      look(gone[1]);
      look(undefined);
    }
    informer.onChange((_, current, previous) => hear(current, previous));
    if (write) informer.observe(first);
    hear(informer.values()[0], first);
    void interrupted.then(() => settle({ end: "interrupted", object: latest }));
    signal?.addEventListener("abort", () => settle({ end: "timedOut", object: latest }));
    if (timeoutSeconds)
      timer = setTimeout(
        () => settle({ end: "timedOut", object: latest }),
        Math.min(timeoutSeconds * 1000, 2 ** 31 - 1),
      );
    return await waited;
  } finally {
    clearTimeout(timer);
    process.off("SIGINT", interrupt);
    watching.abort();
  }
}

function warningOf(logLine: string): string {
  const { msg, cause }: { msg: string; cause?: string } = JSON.parse(logLine);
  return cause ? `${msg} (${cause})` : msg;
}
