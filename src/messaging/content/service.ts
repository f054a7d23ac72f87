import type { Store } from "../../state/store.ts";
import type { Tree } from "../../tree/tree.ts";
import { Holdings } from "./holdings.ts";
import type { ContentName, ContentOutlet, ContentShelf } from "./ports.ts";
import { ContentServer } from "./server.ts";
import { Shelf, wholeOf } from "./shelf.ts";
import { StoredContent } from "./stored-content.ts";

const STORE_PATIENCE_MS = 1000;

/** Content for one daemon, which may be an origin, a relay and a member at once. Start it before any frame arrives. */
export class ContentService {
  readonly outlet: ContentOutlet;
  readonly #holdings: Holdings;
  readonly #shelf: Shelf;

  constructor(tree: Tree, store: Store) {
    const stored = new StoredContent(store);
    // A relay whose store is out of order can still fetch for others.
    const findStored = (name: ContentName): Promise<Buffer | undefined> =>
      wholeIn(stored, name, tree).catch(() => undefined);
    this.outlet = this.#holdings = new Holdings(tree, findStored);
    this.#shelf = new Shelf(tree, stored, this.#holdings);
    new ContentServer(tree, this.#holdings);
  }

  /** There is one, so its `keepOnly` must name all that the daemon needs. */
  shelf(): ContentShelf {
    return this.#shelf;
  }

  /** The ciphertext, which is not stored. If the signal aborts first, a later call resumes from the cache. */
  fetchFromPeer(peer: string, name: ContentName, signal: AbortSignal, onParts?: () => void): Promise<Buffer> {
    return this.#holdings.fetch(peer, name, { signal, isDirect: true, onParts });
  }
}

async function wholeIn(stored: StoredContent, name: ContentName, { clock }: Tree): Promise<Buffer | undefined> {
  const isListed = await new Promise<boolean>((resolve, reject) => {
    const cancel = clock.after(STORE_PATIENCE_MS, () => resolve(false));
    stored.has(name.digest).then(resolve, reject).finally(cancel);
  });
  return isListed ? wholeOf(await stored.read(name), name) : undefined;
}
