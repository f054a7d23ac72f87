import * as z from "zod";
import { chunks } from "../runtime/collections.ts";
import { FatalError, messageOf } from "../runtime/errors.ts";
import { decodeDocument, encodeDocument, type Format } from "../state/document.ts";
import type { Saver } from "../state/saver.ts";
import type { Store } from "../state/store.ts";
import { Notices } from "./notices.ts";
import { type Signed, signedSchema } from "./signature.ts";
import type { Trust } from "./trust.ts";

export const NOTICES_FAMILY = "notices";
/** Even at the deepest home path and the longest names, a page stays well under a Secret's 1 MiB. */
const PAGE = 250;

export const noticesFormat: Format<Signed[]> = {
  version: 1,
  schema: z.array(signedSchema),
  cure: "delete it, and the daemon will get its revocations and moves again from the fleet",
};

type WatchStore = (family: string, listener: (name: string, text: string | undefined) => void) => void;

interface StoredNotices {
  notices: Notices;
  pages: Map<string, Signed[]>;
  /** The page that has room for more. */
  last: { index: number; notices: Signed[] };
}

export async function readNotices(trust: Trust, store: Store): Promise<StoredNotices> {
  const notices = new Notices(trust);
  const pages = new Map<string, Signed[]>();
  let last = { index: 0, notices: [] as Signed[] };
  for await (const [name, text] of store.scan(NOTICES_FAMILY)) {
    const page = decodeDocument(noticesFormat, text, store.locate(name));
    try {
      notices.add(page);
    } catch (error) {
      throw new FatalError(`${store.locate(name)} is from another fleet; delete it (${messageOf(error)})`);
    }
    pages.set(name, page);
    const index = Number(name.slice(NOTICES_FAMILY.length + 1));
    if (index >= last.index) last = { index, notices: page };
  }
  return { notices, pages, last };
}

/**
 * Reads the stored notices, and stores each that is added later. Pages only ever grow. So with `watch`, one that
 * shrinks, as when etcd is restored under a running daemon, is stored again.
 */
export async function openNotices(trust: Trust, store: Store, saver: Saver, watch?: WatchStore): Promise<Notices> {
  const { notices, pages, last } = await readNotices(trust, store);
  let open = last;
  notices.onAdded.add((added) => {
    let index = open.index;
    for (const page of chunks([...open.notices, ...added], PAGE)) {
      open = { index: index++, notices: page };
      const name = `${NOTICES_FAMILY}-${open.index}`;
      pages.set(name, page);
      saver.save(name, encodeDocument(noticesFormat, page));
    }
  });
  watch?.(NOTICES_FAMILY, (name, stored = "") => {
    const page = pages.get(name);
    const text = page && encodeDocument(noticesFormat, page);
    if (text && stored.length < text.length) saver.save(name, text);
  });
  return notices;
}
