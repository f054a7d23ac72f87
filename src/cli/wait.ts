import { pino } from "pino";
import type { KubeObject } from "../api/meta.ts";
import { Informer } from "../kube/informer.ts";
import type { Objects } from "../kube/objects.ts";

export const INTERRUPTED_EXIT_CODE = 130;

interface WaitOptions<T> {
  /** The write to wait on. The watch begins before it, so even an object that is deleted once done is seen done. */
  write?: () => Promise<T>;
  /** Called with each version of the object. */
  until(object: T): boolean;
  say(line: string): void;
  timeoutSeconds?: number | undefined;
}

export type Waited<T> = { end: "done"; object: T } | { end: "deleted" | "interrupted" | "timedOut" };

/** Watches one object, through restarts of the API server, until it is as wanted or the user gives up. */
export async function waitFor<T extends KubeObject>(
  objects: Objects<T>,
  name: string,
  { write, until, say, timeoutSeconds }: WaitOptions<T>,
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
  const interrupt = (): void => settle({ end: "interrupted" });
  let timer: NodeJS.Timeout | undefined;
  try {
    await informer.whenSynced();
    process.once("SIGINT", interrupt);
    informer.onChange((_, object) => look(object));
    if (write) informer.observe(await write());
    look(informer.get(name));
    if (timeoutSeconds)
      timer = setTimeout(() => settle({ end: "timedOut" }), Math.min(timeoutSeconds * 1000, 2 ** 31 - 1));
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
