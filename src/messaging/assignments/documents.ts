import { sleep } from "../../runtime/clock.ts";
import { digestOf } from "../../runtime/digest.ts";
import { messageOf } from "../../runtime/errors.ts";
import { quietWarnings } from "../../runtime/log.ts";
import { backoffMs } from "../../runtime/retry.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { decodeDocument, type Format } from "../../state/document.ts";
import type { Store } from "../../state/store.ts";

const BACKOFF = { firstMs: 200, capMs: 5000 };

/** A name that any store takes, whatever the parts hold. */
export function documentName(family: string, ...parts: string[]): string {
  return `${family}-${digestOf(JSON.stringify(parts)).slice(0, 32)}`;
}

/** Tries until it works or the daemon ends, on the runtime's clock. */
export async function insist<T>(what: string, runtime: Runtime, step: () => Promise<T>): Promise<T> {
  const { clock, log, random, signal } = runtime;
  const warn = quietWarnings(log, clock);
  for (let failures = 1; ; failures++) {
    signal.throwIfAborted();
    try {
      return await step();
    } catch (error) {
      if (!signal.aborted) warn({ cause: messageOf(error) }, `cannot ${what}; will try again`);
    }
    await sleep(clock, backoffMs(failures, BACKOFF, random), signal);
  }
}

/** One that is damaged is passed over, since the lack of a document removes nothing, and the rest are still needed. */
export function readFamily<T extends { topic: string }>(
  { store, topic, runtime }: { store: Store; topic: string; runtime: Runtime },
  family: string,
  format: Format<T>,
): Promise<T[]> {
  return insist("read the stored assignments", runtime, async () => {
    const documents: T[] = [];
    for await (const [name, text] of store.scan(family)) {
      try {
        documents.push(decodeDocument(format, text, store.locate(name)));
      } catch (error) {
        runtime.log.warn({ cause: messageOf(error) }, "passed over a stored document");
      }
    }
    return documents.filter((document) => document.topic === topic);
  });
}
